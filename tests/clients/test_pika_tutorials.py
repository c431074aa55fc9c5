"""RabbitMQ's tutorial patterns through pika."""

import pika

from support.client import (
    PERSISTENT,
    Consumer,
    bound_queue,
    declare_exchange,
    declare_queue,
    publish_keys,
    send,
    texts,
    texts_and_redelivered,
    unique,
    waiting_count,
)


def subscribe(channel, exchange, *keys):
    return Consumer(channel, bound_queue(channel, exchange, *keys), auto_ack=True)


def start_worker(connection, queue):
    channel = connection.channel()
    channel.basic_qos(prefetch_count=1)
    return Consumer(channel, queue)


def test_hello(connection):
    channel = connection.channel()
    queue = declare_queue(channel, arguments={"x-queue-type": "quorum"})
    send(channel, queue, "Hello World!")

    message = Consumer(channel, queue, auto_ack=True).next()
    assert (message.text, message.method.routing_key) == ("Hello World!", queue)


def test_work_queues(connection):
    producer = connection.channel()
    queue = declare_queue(producer)
    stuck = start_worker(connection, queue)
    send(producer, queue, "slow", properties=PERSISTENT)
    assert stuck.next().text == "slow"

    free = start_worker(connection, queue)
    quick_tasks = ["quick 1", "quick 2", "quick 3"]
    send(producer, queue, *quick_tasks, properties=PERSISTENT)
    for task in quick_tasks:
        message = free.next()
        assert message.text == task
        free.channel.basic_ack(message.tag)

    stuck.channel.close()
    assert texts_and_redelivered(free.take(1)) == [("slow", True)]


def test_publish_subscribe(connection):
    channel = connection.channel()
    exchange = declare_exchange(channel, "fanout")
    early = subscribe(channel, exchange, "")
    publish_keys(channel, exchange, "first")
    late = subscribe(channel, exchange, "")
    publish_keys(channel, exchange, "second")

    assert texts(early.take(2)) == ["first", "second"]
    assert texts(late.take(1)) == ["second"]


def test_routing(connection):
    channel = connection.channel()
    exchange = declare_exchange(channel, "direct")
    pager = subscribe(channel, exchange, "error")
    screen = subscribe(channel, exchange, "info", "error")
    publish_keys(channel, exchange, "debug", "info", "error")

    assert texts(pager.take(1)) == ["error"]
    assert texts(screen.take(2)) == ["info", "error"]


def test_topics(connection):
    channel = connection.channel()
    exchange = declare_exchange(channel, "topic")
    kernel = subscribe(channel, exchange, "kern.#")
    critical = subscribe(channel, exchange, "*.critical")
    publish_keys(channel, exchange, "kern.disk.critical", "cron.critical", "kern.critical")

    assert texts(kernel.take(2)) == ["kern.disk.critical", "kern.critical"]
    assert texts(critical.take(2)) == ["cron.critical", "kern.critical"]


def test_rpc(connection):
    def answer_with_square(channel, method, asked, body):
        reply = pika.BasicProperties(correlation_id=asked.correlation_id)
        send(channel, asked.reply_to, str(int(body) ** 2), properties=reply)
        channel.basic_ack(method.delivery_tag)

    server = connection.channel()
    requests = declare_queue(server)
    server.basic_qos(prefetch_count=1)
    server.basic_consume(requests, answer_with_square)

    client = connection.channel()
    replies = Consumer(client, client.queue_declare("", exclusive=True).method.queue, auto_ack=True)
    for number in (3, 12):
        request = pika.BasicProperties(reply_to=replies.queue, correlation_id=unique("call"))
        send(client, requests, str(number), properties=request)
        reply = replies.next()
        assert int(reply.body) == number**2
        assert reply.properties.correlation_id == request.correlation_id


def test_publisher_confirms(connection):
    channel = connection.channel()
    queue = declare_queue(channel)
    channel.confirm_delivery()
    bodies = [str(number) for number in range(200)]
    send(channel, queue, *bodies, properties=PERSISTENT)

    assert waiting_count(connection.channel(), queue) == len(bodies)
    assert texts(Consumer(channel, queue, auto_ack=True).take(len(bodies))) == bodies
