"""Sends one message and receives it. Takes the broker's URL, if it is not the local one."""

import sys

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.spec import Basic, BasicProperties


def receive(channel: BlockingChannel, sent: Basic.Deliver, _: BasicProperties, body: bytes) -> None:
    print("Received:", body.decode())
    channel.basic_ack(sent.delivery_tag or 0)
    channel.stop_consuming()


def main(url: str = "amqp://guest:guest@127.0.0.1:5672") -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare("hello", durable=True)

        # With confirms on, this returns only once the message is on the broker's disk.
        channel.confirm_delivery()
        persistent = BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
        channel.basic_publish("", "hello", b"Hello, Waybill", persistent)

        channel.basic_consume("hello", receive)
        channel.start_consuming()


if __name__ == "__main__":
    main(*sys.argv[1:])
