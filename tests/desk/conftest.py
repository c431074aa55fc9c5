"""A module's tests share a broker, and keep to queues of their own."""

import pytest

from support.api import Api


@pytest.fixture
def broker(shared_broker):
    return shared_broker


@pytest.fixture
def own_broker(new_broker):
    """For a test that kills it."""
    broker = new_broker().start()
    return broker, Api(broker)
