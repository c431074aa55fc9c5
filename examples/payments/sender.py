"""Moves transfers from the outbox to the broker, so that each is stored exactly once.

pika's blocking connection waits for each confirm by itself, so this uses the one with callbacks.
"""

import sqlite3
from typing import Any

import pika
from pika.channel import Channel
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker, ConnectionClosedByClient
from pika.frame import Method
from pika.spec import Basic

from postings import QUEUE, Posting, publish

NEXT_BATCH = """
SELECT transfer, payer, payee, amount FROM outbox WHERE transfer > ? ORDER BY transfer LIMIT 500
"""
# Progress is saved only this often. After a crash on either side, all since then is sent again:
# the broker knows by their ids which transfers it has had, and confirms those without storing them.
SAVE_EVERY_TRANSFERS = 2000


class Sender:
    def __init__(self, url: str, database: sqlite3.Connection) -> None:
        self._database = database
        (self._saved,) = database.execute("SELECT last_confirmed FROM outbox_progress").fetchone()
        self._sent = self._saved
        self._last_tag = 0
        self._unconfirmed: set[int] = set()
        self._failure: BaseException | None = None
        self._connection = pika.SelectConnection(
            pika.URLParameters(url),
            on_open_callback=self._on_open,
            on_open_error_callback=self._on_connection_closed,
            on_close_callback=self._on_connection_closed,
        )

    def run(self) -> None:
        """Returns once the whole outbox is confirmed."""
        self._connection.ioloop.start()
        self._connection.ioloop.close()
        if self._failure:
            raise self._failure

    def _on_open(self, _: object) -> None:
        self._connection.channel(on_open_callback=self._set_up)

    def _set_up(self, channel: Channel) -> None:
        self._channel = channel
        channel.add_on_close_callback(self._on_channel_closed)
        channel.add_on_return_callback(lambda *_: self._fail(RuntimeError("the queue is gone")))
        channel.queue_declare(QUEUE, durable=True)
        channel.confirm_delivery(self._on_confirm, callback=lambda _: self._send_batch())

    def _send_batch(self) -> None:
        """Everything that was sent before has been confirmed."""
        batch = [Posting("debit", *row) for row in self._database.execute(NEXT_BATCH, [self._sent])]
        if not batch or self._sent - self._saved >= SAVE_EVERY_TRANSFERS:
            self._database.execute("UPDATE outbox_progress SET last_confirmed = ?", [self._sent])
            self._saved = self._sent
        for debit in batch:
            publish(self._channel, debit, dedup_id=f"transfer-{debit.transfer}")
            self._sent = debit.transfer
            self._last_tag += 1
            self._unconfirmed.add(self._last_tag)
        if not batch:
            self._connection.close()

    def _on_confirm(self, frame: Method[Any]) -> None:
        confirm = frame.method
        if isinstance(confirm, Basic.Nack):
            # Later transfers may be stored by now, so to send this one again would reorder them.
            self._fail(RuntimeError("the broker refused a transfer"))
        if self._failure:
            return
        if confirm.multiple:
            self._unconfirmed = {tag for tag in self._unconfirmed if tag > confirm.delivery_tag}
        self._unconfirmed.discard(confirm.delivery_tag)
        if not self._unconfirmed:
            self._send_batch()

    def _on_connection_closed(self, _: object, reason: BaseException) -> None:
        if isinstance(reason, ConnectionClosedByClient):
            self._connection.ioloop.stop()
        else:
            self._fail(AMQPConnectionError(reason))

    def _on_channel_closed(self, _: object, reason: BaseException) -> None:
        if isinstance(reason, ChannelClosedByBroker):
            self._fail(reason)

    def _fail(self, failure: BaseException) -> None:
        self._failure = self._failure or failure
        self._connection.ioloop.stop()
