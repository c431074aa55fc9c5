"""What the sender and the workers share: the messages, and getting over a lost connection."""

import json
import sys
import time
import uuid
from collections.abc import Callable
from typing import Literal, NamedTuple

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.channel import Channel
from pika.exceptions import AMQPConnectionError

QUEUE = "postings"
RECONNECT_SECONDS = 0.2


class Posting(NamedTuple):
    """Half of a transfer: the debit of its payer, or the credit of its payee."""

    side: Literal["debit", "credit"]
    transfer: int
    payer: int
    payee: int
    amount: int

    @property
    def account(self) -> int:
        return self.payer if self.side == "debit" else self.payee

    @property
    def change(self) -> int:
        return -self.amount if self.side == "debit" else self.amount


def decode(body: bytes) -> Posting:
    return Posting(**json.loads(body))


def publish(
    channel: Channel | BlockingChannel, posting: Posting, *, dedup_id: str | None = None
) -> None:
    properties = pika.BasicProperties(
        content_type="application/json",
        delivery_mode=pika.DeliveryMode.Persistent,
        # New for each attempt, so that the audit can tell a second copy from a redelivery.
        message_id=uuid.uuid4().hex,
        headers={"x-group-id": posting.account, "x-dedup-id": dedup_id},
    )
    channel.basic_publish("", QUEUE, json.dumps(posting._asdict()), properties, mandatory=True)


def reconnecting(job: Callable[[], None]) -> None:
    """Runs the job to its end, and starts it over whenever it loses the broker."""
    while True:
        try:
            job()
            return
        except AMQPConnectionError as error:
            print(f"Connecting again after {error!r}", file=sys.stderr)
            time.sleep(RECONNECT_SECONDS)
