"""MQTT 3.1.1 and 5, by paho."""

import itertools
import socket

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers

from support.broker import LOOPBACK
from support.protocols.base import Below, Client, Delivery, Queue, Topic, optional, present

TEXT_USER_PROPERTIES = {
    "content_encoding": "content-encoding",
    "message_id": "message-id",
    "type": "type",
    "app_id": "app-id",
    "user_id": "user-id",
}


class Mqtt3(Client):
    version = paho.MQTTv311
    separator = "/"
    confirmations = ("qos1", "qos2")
    has_properties = False

    def __init__(self, broker):
        super().__init__()
        self._answers = {}
        self._paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2, protocol=self.version, reconnect_on_failure=False
        )
        self._paho.max_inflight_messages = 100
        self._paho.on_message = self._on_message
        self._paho.on_connect = self._on_connect
        self._paho.on_publish = self._paho.on_subscribe = self._on_answer
        self._paho.connect(LOOPBACK, broker.mqtt_port, properties=self._connect_properties())
        self._paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wait(self._paho.is_connected, "CONNACK arrives")

    def publish(self, destination, messages, confirmation="qos1"):
        topic = _topic_of(destination)
        sent = []
        for message in messages:
            qos = self.confirmations.index(confirmation) + 1 if message.persistent else 0
            properties = self._properties_of(message)
            sent.append(self._paho.publish(topic, message.body, qos, properties=properties))
        for message, info in zip(messages, sent, strict=True):
            reason = self._answer_to(info.mid)
            assert not reason.is_failure, reason
            yield message

    def subscribe(self, source, *, acknowledging=False):
        self._paho.manual_ack_set(acknowledging)
        _, packet_id = self._paho.subscribe(_topic_of(source), qos=1)
        assert self._answer_to(packet_id) == [1]

    def acknowledge(self, delivery):
        self._paho.ack(delivery.handle, qos=1)

    def close(self):
        self._paho.disconnect()

    @staticmethod
    def confirms_in(stream):
        """paho numbers its packets from 1, so a publisher's packet id is a count."""
        at = 0
        while stream[0] == paho.CONNACK and at < len(stream):
            size, size_bytes = VariableByteIntegers.decode(stream[at + 1 : at + 5])
            rest = at + 1 + size_bytes
            if stream[at] in (paho.PUBACK, paho.PUBREC):
                yield at, int.from_bytes(stream[rest : rest + 2])
            at = rest + size

    def _poll(self, seconds):
        if (error := self._paho.loop(seconds)) != paho.MQTT_ERR_SUCCESS:
            raise ConnectionError(paho.error_string(error))

    def _answer_to(self, packet_id):
        self._wait(lambda: packet_id in self._answers, f"packet {packet_id} is answered")
        return self._answers.pop(packet_id)

    def _on_connect(self, _client, _userdata, _flags, _reason, properties):
        self._connack = properties

    def _on_answer(self, _client, _userdata, packet_id, reason, _properties):
        self._answers[packet_id] = reason

    def _on_message(self, _client, _userdata, packet):
        delivery = Delivery(
            packet.payload,
            persistent=packet.qos > 0,
            topic=packet.topic,
            handle=packet.mid,
            **self._fields_of(packet),
        )
        self._arrived.append(delivery)

    def _connect_properties(self):
        return None

    def _properties_of(self, _message):
        return None

    def _fields_of(self, _packet):
        return {}


class Mqtt5(Mqtt3):
    version = paho.MQTTv5
    private_replies = ("response-information",)
    has_properties = True

    def reply_address(self, destination):
        return _topic_of(destination)

    def open_private_replies(self, way):
        topic = f"{self._connack.ResponseInformation}/answers"
        self.subscribe(topic)
        return topic

    def _connect_properties(self):
        return _properties(PacketTypes.CONNECT, RequestResponseInformation=1)

    def _properties_of(self, message):
        named = {name: getattr(message, field) for field, name in TEXT_USER_PROPERTIES.items()}
        named["priority"] = message.priority
        named["timestamp"] = optional(lambda seconds: seconds * 1000, message.timestamp_seconds)
        pairs = itertools.chain(present(named).items(), message.headers.items())
        correlation = message.correlation_id
        return _properties(
            PacketTypes.PUBLISH,
            ContentType=message.content_type,
            CorrelationData=correlation.encode() if isinstance(correlation, str) else correlation,
            ResponseTopic=message.reply_to,
            MessageExpiryInterval=message.expiry_seconds,
            UserProperty=[(name, str(value)) for name, value in pairs] or None,
        )

    def _fields_of(self, packet):
        def get(name):
            return getattr(packet.properties, name, None)

        headers = dict(get("UserProperty") or [])
        return {
            "headers": headers,
            "content_type": get("ContentType"),
            "correlation_id": optional(_text_if_printable, get("CorrelationData")),
            "reply_to": get("ResponseTopic"),
            "expiry_seconds": get("MessageExpiryInterval"),
            "priority": optional(int, headers.get("priority")),
            "timestamp_seconds": optional(lambda ms: int(ms) / 1000, headers.get("timestamp")),
        } | {field: headers.get(name) for field, name in TEXT_USER_PROPERTIES.items()}


def _topic_of(destination):
    match destination:
        case Queue(name):
            return f"$queue/{name}"
        case Below():
            return f"{destination.slashed}/#"
        case Topic():
            return destination.slashed
    return destination


def _properties(packet_type, **values):
    properties = Properties(packet_type)
    for name, value in present(values).items():
        setattr(properties, name, value)
    return properties


def _text_if_printable(data):
    return data.decode() if data.isascii() and data.decode().isprintable() else data
