"""Most of these tests share a broker, and each has a virtual host of its own in it."""

import pytest

from support.api import path
from support.client import unique
from support.described_api import DescribedApi


class Host:
    """The routes of one virtual host: `get("queues", "jobs")` is `/api/queues/HOST/jobs`."""

    def __init__(self, broker):
        self.api, self.name = DescribedApi(broker), unique("host")
        self.api.put("vhosts", self.name)
        self.url = broker.url.replace("%2F", self.name)

    def get(self, kind, *parts, **query):
        return self.api.get(kind, self.name, *parts, **query)

    def put(self, kind, *parts, **fields):
        return self.api.put(kind, self.name, *parts, **fields)

    def post(self, kind, *parts, **fields):
        return self.api.post(kind, self.name, *parts, **fields)

    def delete(self, kind, *parts, **query):
        return self.api.delete(kind, self.name, *parts, **query)

    def send(self, method, kind, *parts, **options):
        return self.api.send(method, path(kind, self.name, *parts), **options)

    def status(self, method, *parts, **options):
        return self.send(method, *parts, **options).status_code

    def refusal(self, status, method, *parts, **options):
        response = self.send(method, *parts, **options)
        assert response.status_code == status, response.text
        return response.json()["reason"]

    def take(self, queue, ackmode="ack_requeue_false", count=100, **fields):
        return self.post("queues", queue, "get", ackmode=ackmode, count=count, **fields)


@pytest.fixture
def api(broker):
    return DescribedApi(broker)


@pytest.fixture
def host(shared_broker):
    return Host(shared_broker)


@pytest.fixture
def url(host):
    return host.url
