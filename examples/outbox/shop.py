"""A shop and its warehouse, joined by an outbox and a queue. See README.md."""

import argparse
import json
import os
import random

import pika
import psycopg

QUEUE = "shipments"
PRODUCTS = 20

TABLES = """
    CREATE TABLE IF NOT EXISTS orders (id bigserial PRIMARY KEY, product int, quantity int);
    CREATE TABLE IF NOT EXISTS shipped (product int PRIMARY KEY, quantity bigint);
    CREATE TABLE IF NOT EXISTS applied (message_id text PRIMARY KEY)"""


def set_up(database: psycopg.Connection, broker: pika.URLParameters) -> None:
    database.execute(TABLES)
    with pika.BlockingConnection(broker) as connection:
        connection.channel().queue_declare(QUEUE, durable=True)


def place_order(database: psycopg.Connection, product: int, quantity: int) -> None:
    """The shop knows no broker. The order and its message are committed together, or not at all."""
    body = json.dumps({"product": product, "quantity": quantity}).encode()
    with database.transaction():
        database.execute(
            "INSERT INTO orders (product, quantity) VALUES (%s, %s)", (product, quantity)
        )
        database.execute(
            "INSERT INTO waybill_outbox (routing_key, key, body) VALUES (%s, %s, %s)",
            (QUEUE, f"product-{product}", body),
        )


def ship_orders(database: psycopg.Connection, broker: pika.URLParameters) -> None:
    with pika.BlockingConnection(broker) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=100)
        for method, properties, body in channel.consume(QUEUE):
            if method and properties and body:
                # The database goes first. After a crash between these two, the message comes again.
                ship_once(database, str(properties.message_id), json.loads(body))
                channel.basic_ack(method.delivery_tag or 0)


def ship_once(database: psycopg.Connection, message_id: str, order: dict[str, int]) -> None:
    """The id is recorded in the same transaction as the effect, so a repeat has none."""
    with database.transaction():
        recording = "INSERT INTO applied VALUES (%s) ON CONFLICT DO NOTHING"
        if database.execute(recording, (message_id,)).rowcount:
            database.execute(
                "INSERT INTO shipped VALUES (%(product)s, %(quantity)s) ON CONFLICT (product) "
                "DO UPDATE SET quantity = shipped.quantity + excluded.quantity",
                order,
            )


def audit(database: psycopg.Connection) -> None:
    differences = database.execute(
        """SELECT product FROM (SELECT product, sum(quantity) FROM orders GROUP BY product) ordered
        FULL JOIN shipped USING (product) WHERE sum IS DISTINCT FROM quantity"""
    ).fetchall()
    if differences:
        raise SystemExit(f"Orders and shipments differ for {len(differences)} products.")
    print("Every order has been shipped once.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["setup", "sell", "ship", "audit"])
    parser.add_argument("--database", default=os.environ.get("WAYBILL_OUTBOX_URL"), metavar="URL")
    parser.add_argument("--broker", default="amqp://guest:guest@127.0.0.1:5672/%2F", metavar="URL")
    parser.add_argument("--orders", type=int, default=10_000, help="how many to sell")
    arguments = parser.parse_args()
    if not arguments.database:
        parser.error("set WAYBILL_OUTBOX_URL, or give --database")

    broker = pika.URLParameters(arguments.broker)
    with psycopg.connect(arguments.database, autocommit=True) as database:
        match arguments.command:
            case "setup":
                set_up(database, broker)
            case "sell":
                for _ in range(arguments.orders):
                    place_order(database, random.randrange(PRODUCTS), random.randint(1, 9))
            case "ship":
                ship_orders(database, broker)
            case "audit":
                audit(database)


if __name__ == "__main__":
    main()
