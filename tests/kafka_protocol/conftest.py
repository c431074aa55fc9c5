"""Short tests share their file's broker, on which each has topics and groups of its own."""

import contextlib

import pytest

from support.client import unique
from support.kafka import Consumer, Producer
from support.kafka_wire import Wire


@pytest.fixture
def broker(shared_broker):
    return shared_broker


@pytest.fixture
def closing():
    """Returns the client that it is given, and closes it when the test ends."""
    with contextlib.ExitStack() as stack:

        def closing(client):
            stack.callback(client.close)
            return client

        yield closing


@pytest.fixture
def new_wire(broker, closing):
    return lambda: closing(Wire(broker))


@pytest.fixture
def wire(new_wire):
    return new_wire()


@pytest.fixture
def topic(wire):
    return wire.new_topic()


@pytest.fixture
def group():
    return unique("group")


@pytest.fixture
def new_producer(broker, closing):
    return lambda **settings: closing(Producer(broker, **settings))


@pytest.fixture
def new_consumer(broker, closing):
    return lambda **settings: closing(Consumer(broker, **settings))


@pytest.fixture
def crash(broker, new_wire):
    """Kills the broker, starts it, and returns a new connection."""

    def crash():
        broker.kill()
        broker.start()
        return new_wire()

    return crash
