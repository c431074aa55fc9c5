"""Fixtures: `mq` is a connection through the library, and `queue` is open on it for anything."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.features import queue_with
from support.mqi.calls import Connection, MqError
from support.mqi.library import lay_out


@pytest.fixture
def broker(shared_broker):
    """Each test keeps to queues of its own."""
    return shared_broker


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """Sets variables, for the library and for programs. None of MQ's are inherited."""
    for name in [name for name in os.environ if name.startswith("MQ")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


@pytest.fixture
def new_connection():
    connections = []

    def new_connection(*arguments, **options):
        connections.append(Connection(*arguments, **options))
        return connections[-1]

    yield new_connection
    for connection in connections:
        with contextlib.suppress(MqError):
            connection.disconnect()


@pytest.fixture
def connect(broker, environment, new_connection):
    environment("MQI_URL", broker.url)
    return new_connection


@pytest.fixture
def mq(connect):
    return connect()


@pytest.fixture
def new_queue(mq, channel):
    return lambda **arguments: mq.open(queue_with(channel, **arguments))


@pytest.fixture
def queue(new_queue):
    return new_queue()


@pytest.fixture
def in_background():
    executor = ThreadPoolExecutor()
    yield executor.submit
    executor.shutdown(wait=False)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """With include/ and lib64/."""
    return lay_out(tmp_path_factory.mktemp("mqm"))
