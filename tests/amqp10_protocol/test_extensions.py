"""The capabilities that begin with `waybill:`. tests/mqi has them at work."""

import pytest

from support.amqp10_wire import RECEIVER, SENDER
from support.client import declare_queue, queue_exists, send
from support.proton import symbols


def attach(wire, handle, role, address, *names):
    desired = symbols(*(f"waybill:{name}" for name in names))
    return wire.attach(role, address, name=str(handle), handle=handle, desired=desired)


def test_only_those_in_force_are_offered(wire, name, topic):
    def offered(handle, role, address):
        answer = attach(wire, handle, role, address, "describe", "picking", "unknown")
        return list(answer.offered or [])

    assert offered(0, RECEIVER, name) == ["waybill:describe", "waybill:picking"]
    assert offered(1, SENDER, name) == ["waybill:describe"]
    assert offered(2, SENDER, topic) == []


def test_a_description_has_the_depth(wire, channel):
    queue = declare_queue(channel)
    send(channel, queue, "one", "two")

    assert attach(wire, 0, SENDER, queue, "describe").properties == {
        "waybill:ready": 2,
        "waybill:in-flight": 0,
        "waybill:consumers": 0,
        "waybill:max-length": None,
        "waybill:delivery-limit": None,
        "waybill:dead-letter-queue": None,
        "waybill:max-message-bytes": 128 << 20,
    }


def test_a_companion_joins_only_its_own_connections_exclusive_receiver(dial, wire, name):
    assert attach(wire, 0, RECEIVER, name, "exclusive").source
    assert attach(wire, 1, RECEIVER, name, "companion").source

    for other, wish in [(wire, "picking"), (dial().open(), "companion")]:
        assert not attach(other, 2, RECEIVER, name, wish).source
        assert other.expect_error("detach")[0] == "amqp:resource-locked"


@pytest.mark.parametrize("how", ["delete", "delete-if-empty"])
def test_a_queue_of_another_connection_is_not_deleted(wire, connection, channel, name, how):
    channel.queue_declare(name, exclusive=True)

    assert not attach(wire, 0, SENDER, name, "existing", how).target
    assert wire.expect_error("detach")[0] == "amqp:resource-locked"
    assert queue_exists(connection, name)
