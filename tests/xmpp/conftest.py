"""Fixtures for XMPP. A module's tests share a broker, and keep to accounts of their own."""

import pytest

from support.client import confirming_channel, unique
from xmpp.accounts import TOKENS, Accounts


@pytest.fixture(scope="module")
def shared_settings():
    return TOKENS


@pytest.fixture
def xmpp(shared_broker):
    accounts = Accounts(shared_broker)
    yield accounts
    accounts.close()
    assert "panicked" not in shared_broker.stderr, shared_broker.stderr[-5000:]


@pytest.fixture
def new_xmpp(new_broker):
    """Starts a broker for this test alone, with these settings."""
    made = []

    def new(*, wrapper=(), **settings):
        made.append(Accounts(new_broker(**TOKENS | settings).start(wrapper=wrapper)))
        return made[-1]

    yield new
    for accounts in made:
        accounts.close()


@pytest.fixture
def alice(xmpp):
    return xmpp.online()


@pytest.fixture
def bob(xmpp):
    return xmpp.online()


@pytest.fixture
def jobs():
    return unique("jobs")


@pytest.fixture
def node():
    return f"{unique('prices')}/eur"


@pytest.fixture
def amqp(shared_broker):
    with confirming_channel(shared_broker.url) as channel:
        yield channel
