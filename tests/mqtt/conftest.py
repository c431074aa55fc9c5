"""Fixtures for MQTT. A module's tests share a broker, and keep to topics and ids of their own.

Docstrings cite the standards' numbered statements: `v5 3.1.2-4` is [MQTT-3.1.2-4] of MQTT 5.0, `v3`
is MQTT 3.1.1, and a bare number is the same in both. What holds for every packet from a server is
checked by the raw client, on each one that it reads.
"""

import pytest

from support.client import unique
from support.mqtt import Clients
from support.mqtt.wire import V5


def pytest_addoption(parser):
    parser.addoption("--mqtt-port", type=int, help="test the MQTT broker on this local port")


def pytest_runtest_setup(item):
    if item.config.getoption("amqp_url"):
        pytest.skip("not a test of AMQP")
    starts_waybill = {"broker", "new_broker", "url"} & set(item.fixturenames)
    needs_waybill = item.get_closest_marker("waybill_only") or starts_waybill
    if needs_waybill and item.config.getoption("mqtt_port"):
        pytest.skip("only for a Waybill that the test starts")


@pytest.fixture(scope="module")
def broker(shared_broker):
    return shared_broker


@pytest.fixture
def version():
    return V5


@pytest.fixture
def mqtt(request, version):
    """Makes clients of the shared broker."""
    port = request.config.getoption("mqtt_port")
    broker = None if port else request.getfixturevalue("broker")
    clients = Clients(port or broker.mqtt_port, version, broker)
    yield clients
    clients.close()
    if broker:
        assert "panicked" not in broker.stderr, broker.stderr[-5000:]


@pytest.fixture
def new_mqtt(new_broker, version):
    """Starts a broker for this test alone, with these settings, and makes clients of it."""
    made = []

    def new(**settings):
        broker = new_broker(**settings).start()
        made.append(Clients(broker.mqtt_port, version, broker))
        return made[-1]

    yield new
    for clients in made:
        clients.close()


@pytest.fixture
def topic():
    """A topic of one level that no other test uses."""
    return unique("t")
