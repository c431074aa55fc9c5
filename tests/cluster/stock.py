"""Messages that a test puts into a cluster, and expects back from any node."""

from support.client import confirming_channel, drain, texts
from support.features import store

QUEUE = "orders"


def put(node, *bodies, url=None):
    with confirming_channel(url or node.url) as channel:
        channel.queue_declare(QUEUE, durable=True)
        store(channel, QUEUE, *bodies)


def take_all(node, url=None):
    with confirming_channel(url or node.url) as channel:
        return texts(drain(channel, QUEUE))


def url_of(node, vhost, user="guest", password="guest"):
    return f"amqp://{user}:{password}@{node.host}:{node.amqp_port}/{vhost}"


def why_unready(node):
    try:
        status, text = node.http_get("/health/ready")
    except ConnectionError:
        return ""
    return text if status == 503 else ""
