"""A publisher and a subscriber with lasting sessions, by paho."""

import contextlib
import time

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from support.faults.client import (
    CONNECT_SECONDS,
    MESSAGES_EACH_TICK,
    TICK_SECONDS,
    Client,
    Consumer,
    Publisher,
    body_of,
)
from support.faults.network import PASSWORD, USER

# With more, paho would hold some back, and the history would not say when they were sent.
MAX_UNCONFIRMED = 20


def session_queue(client_id):
    return f"amq.mqtt.{client_id}"


class MqttClient(Client):
    """One paho client, which takes its half of the session from node to node."""

    def __init__(self, name, queue, *arguments, topic, qos, version):
        super().__init__(name, queue, *arguments)
        self.topic, self.qos = topic, qos
        self._options = {}
        if version == paho.MQTTv5:
            self._options = {"clean_start": False, "properties": Properties(PacketTypes.CONNECT)}
            self._options["properties"].SessionExpiryInterval = 86_400
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            name,
            clean_session=None if version == paho.MQTTv5 else False,
            protocol=version,
            reconnect_on_failure=False,
        )
        self.paho.username_pw_set(USER, PASSWORD)
        self.paho.connect_timeout = CONNECT_SECONDS
        self.paho.on_connect = self._on_connect

    def use_one_connection(self):
        with contextlib.suppress(OSError):
            self.paho.connect(self.node.host, self.node.mqtt_port, **self._options)
            due = time.monotonic()
            while not self.should_leave and self.paho.loop(TICK_SECONDS) == paho.MQTT_ERR_SUCCESS:
                # Before the CONNACK, paho would send a new message ahead of those that it repeats.
                if self.paho.is_connected() and time.monotonic() >= due:
                    due = time.monotonic() + TICK_SECONDS
                    self.step()

    def run(self):
        super().run()
        if self.paho.socket():
            self.paho.socket().close()

    def begin(self):
        raise NotImplementedError

    def step(self):
        pass

    def _on_connect(self, _client, _data, _flags, code, _properties):
        if not code.is_failure:
            self.begin()


class MqttPublisher(MqttClient, Publisher):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._unconfirmed = {}
        self.paho.on_publish = self._on_publish

    def use_one_connection(self):
        # A second attempt to connect would make paho forget its PUBRECs, and publish those
        # messages anew. That breaks [MQTT-4.3.3-6], and no broker could tell.
        for message in self.paho._out_messages.values():
            if message.state == paho.mqtt_ms_resend_pubrel:
                message.state = paho.mqtt_ms_wait_for_pubcomp
        super().use_one_connection()

    def begin(self):
        """paho is about to repeat these."""
        for packet_id, attempt in self._unconfirmed.items():
            self._unconfirmed[packet_id] = self._record(attempt.message)

    def step(self):
        for _ in range(min(MESSAGES_EACH_TICK, MAX_UNCONFIRMED - len(self._unconfirmed))):
            attempt = self._record(self.new_message())
            sent = self.paho.publish(self.topic, body_of(attempt.message), self.qos)
            self._unconfirmed[sent.mid] = attempt

    def _record(self, message):
        return self.record_attempt(message, is_stored_once=self.qos == 2)

    def _on_publish(self, _client, _data, packet_id, code, _properties):
        attempt = self._unconfirmed.pop(packet_id)
        if not code.is_failure:
            self.record_confirm(attempt)


class MqttSubscriber(MqttClient, Consumer):
    """It subscribes only once, so a session that is forgotten shows as lost messages."""

    def __init__(self, name, *arguments, **options):
        super().__init__(name, session_queue(name), *arguments, **options)
        self.is_subscribed = False
        self.paho.on_subscribe = lambda *_answer: setattr(self, "is_subscribed", True)
        self.paho.on_message = self._on_message

    def begin(self):
        if not self.is_subscribed:
            self.paho.subscribe(self.topic, self.qos)

    def _on_message(self, _client, _data, message):
        self.record_delivery(
            message.payload, is_redelivered=bool(message.dup), is_exactly_once=self.qos == 2
        )
