"""MQTT clients for the tests: paho where it can show a behaviour, and a raw socket where not."""

import pytest

from support.broker import LOOPBACK
from support.client import unique
from support.mqtt.paho import PahoClient
from support.mqtt.raw import RawClient
from support.mqtt.wire import HOUR_SECONDS, V3_1, V3_1_1, V5, Will

NAMES = {V3_1: "3.1", V3_1_1: "3.1.1", V5: "5"}

# A test speaks MQTT 5 unless it has one of these marks.
every_version = pytest.mark.parametrize("version", NAMES, ids=NAMES.get)
both_standards = pytest.mark.parametrize("version", [V3_1_1, V5], ids=NAMES.get)
version_3 = pytest.mark.parametrize("version", [V3_1, V3_1_1], ids=NAMES.get)


class Clients:
    """Makes the clients of one broker, and closes them all in the end.

    A client has an id of its own unless it is given one. With `lasting`, it asks for a session
    that outlives the connection, in its version's way. Other keywords go into the CONNECT.
    """

    def __init__(self, port, version=V5, broker=None):
        self.address = (LOOPBACK, port)
        self.version = version
        self.broker = broker
        self._clients = []

    def paho(self, client_id=None, **options):
        return self._connected(PahoClient, client_id, **options)

    def raw(self, client_id=None, **options):
        return self._connected(RawClient, client_id, **options)

    def socket(self, version=None):
        """A raw client that has sent nothing yet."""
        return self._new(RawClient, version or self.version)

    def subscriber(self, topic_filter, qos=2, **options):
        client = self.paho()
        assert client.subscribe(topic_filter, qos, **options) == qos
        return client

    def absent_subscriber(self, topic_filter, qos=2, **options):
        """Leaves a lasting session with this subscription, and returns its client id."""
        client = self.raw(lasting=True)
        assert client.subscribe(topic_filter, qos, **options) == qos
        client.disconnect()
        return client.id

    def publish(self, topic, *payloads, qos=1, **options):
        """Publishes on a connection of its own, and returns once the broker has it all."""
        client = self.paho()
        client.publish(topic, *payloads, qos=qos, **options)
        client.disconnect()

    def retained(self, topic_filter):
        client = self.subscriber(topic_filter)
        messages = client.drain()
        client.disconnect()
        assert all(message.retain for message in messages)
        return {message.topic: message.text for message in messages}

    def let_pass(self, seconds):
        """Waits until the broker's own timers have run for this long."""
        alarm = Will(unique("alarm"), "ring", properties={"will_delay": seconds})
        watcher = self.subscriber(alarm.topic)
        self.raw(version=V5, will=alarm, session_expiry=seconds).drop()
        watcher.next()
        watcher.disconnect()

    def crash(self):
        """Ends the broker by `kill -9`, and starts it again."""
        self.broker.kill()
        self.close()
        self.broker.start()

    def close(self):
        while self._clients:
            self._clients.pop().close()

    def _new(self, kind, version):
        self._clients.append(kind(self.address, version))
        return self._clients[-1]

    def _connected(self, kind, client_id, *, version=None, lasting=False, **options):
        client = self._new(kind, version or self.version)
        if lasting:
            expiry = {"session_expiry": HOUR_SECONDS} if client.version == V5 else {}
            options = {"clean": False} | expiry | options
        connack = client.connect(unique("c") if client_id is None else client_id, **options)
        assert connack.code == 0, connack
        return client
