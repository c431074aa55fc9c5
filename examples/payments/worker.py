"""Applies postings in the order in which they arrive. Keeping them in order is the broker's job."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import pika
from pika.adapters.blocking_connection import BlockingChannel

from books import transaction
from postings import QUEUE, Posting, decode, publish

BATCH_SIZE = 100
LULL_SECONDS = 0.02


class Delivery(NamedTuple):
    posting: Posting
    tag: int
    message_id: str | bytes | None
    redelivered: bool


def work(url: str, database: sqlite3.Connection) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare(QUEUE, durable=True)
        channel.basic_qos(prefetch_count=2 * BATCH_SIZE)
        channel.tx_select()
        apply_postings(channel, database)


def apply_postings(channel: BlockingChannel, database: sqlite3.Connection) -> None:
    for batch in receive_batches(channel):
        # The database goes first. After a crash between the two commits, the batch comes again.
        with transaction(database):
            for delivery in batch:
                record(database, delivery)
                apply_once(database, delivery.posting)

        # A debit leaves the queue in the same commit in which its credit enters. So a debit that
        # comes again has no credit yet, even if the database has seen it before.
        for delivery in batch:
            if delivery.posting.side == "debit":
                publish(channel, delivery.posting._replace(side="credit"))
        channel.basic_ack(batch[-1].tag, multiple=True)
        channel.tx_commit()


def receive_batches(channel: BlockingChannel) -> Iterator[list[Delivery]]:
    batch: list[Delivery] = []
    for method, properties, body in channel.consume(QUEUE, inactivity_timeout=LULL_SECONDS):
        if method and properties and body:
            tag, redelivered = method.delivery_tag or 0, method.redelivered
            batch.append(Delivery(decode(body), tag, properties.message_id, redelivered))
        if batch and (method is None or len(batch) == BATCH_SIZE):
            yield batch
            batch = []


def apply_once(database: sqlite3.Connection, posting: Posting) -> None:
    entered = database.execute(
        "INSERT OR IGNORE INTO entries (transfer, side) VALUES (?, ?)",
        (posting.transfer, posting.side),
    )
    if entered.rowcount:
        database.execute(
            "UPDATE accounts SET balance = balance + ? WHERE id = ?",
            (posting.change, posting.account),
        )


def record(database: sqlite3.Connection, delivery: Delivery) -> None:
    posting = delivery.posting
    database.execute(
        "INSERT INTO deliveries VALUES (?, ?, ?, ?)",
        (posting.transfer, posting.side, delivery.message_id, delivery.redelivered),
    )
