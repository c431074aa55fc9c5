"""paho-mqtt, run on the test's own thread, with calls that wait for their answers."""

import itertools
import socket
from collections import deque

from paho.mqtt.client import CallbackAPIVersion, Client
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from support.client import unique
from support.mqtt.decode import Packet, Reader
from support.mqtt.wire import V5, Kind, encode_properties
from support.waiting import PATIENCE_SECONDS, wait_until

# paho's number for the properties of a will, beside those of the packet types.
WILL = 99


def to_paho(kind, properties):
    if not properties:
        return None
    return Properties(kind).unpack(encode_properties(properties))[0]


def from_paho(properties):
    return Reader(properties.pack()).properties() if properties else {}


class PahoClient:
    def __init__(self, address, version):
        self.address = address
        self.version = version
        self.id = None
        self.connack = None
        self._client = None
        self._answers = {}
        self._messages = deque()

    def connect(self, client_id, *, clean=True, will=None, user=None, password=None, **properties):
        self.id = client_id
        is_v5 = self.version == V5
        client = self._client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if is_v5 else clean,
            protocol=self.version,
            reconnect_on_failure=False,
        )
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_publish = client.on_subscribe = client.on_unsubscribe = self._on_answer
        client.username_pw_set(user, password)
        if will:
            will_properties = to_paho(WILL, will.properties)
            client.will_set(will.topic, will.payload, will.qos, will.retain, will_properties)
        options = {"clean_start": clean, "properties": to_paho(Kind.CONNECT, properties)}
        client.connect(*self.address, **(options if is_v5 else {}))
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._wait(lambda: self.connack, "the CONNACK comes")

    @property
    def session_present(self):
        return self.connack.session_present

    def subscribe(
        self,
        topic_filter,
        qos=2,
        *,
        identifier=None,
        no_local=False,
        retain_as_published=False,
        retain_handling=0,
    ):
        if self.version == V5:
            options = SubscribeOptions(qos, no_local, retain_as_published, retain_handling)
            properties = to_paho(Kind.SUBSCRIBE, identifier and {"subscription_ids": identifier})
            _, mid = self._client.subscribe(topic_filter, options=options, properties=properties)
        else:
            _, mid = self._client.subscribe(topic_filter, qos)
        (code,) = self._answer(mid)
        return code.value

    def unsubscribe(self, *filters):
        _, mid = self._client.unsubscribe(list(filters))
        return [code.value for code in self._answer(mid)]

    def publish(self, topic, *payloads, qos=1, retain=False, **properties):
        """Returns once the broker has taken them all."""
        properties = to_paho(Kind.PUBLISH, properties)
        sent = [self._client.publish(topic, each, qos, retain, properties) for each in payloads]
        for each in sent:
            code = self._answer(each.mid)
            assert not code.is_failure, code
        if qos == 0:
            self.unsubscribe("nothing")

    def next(self):
        self._wait(lambda: self._messages, "a message comes")
        return self._messages.popleft()

    def take(self, count):
        return [self.next() for _ in range(count)]

    def drain(self):
        """Everything that comes before a last message, which the client sends to itself."""
        end = unique("end")
        # At QoS 2, because paho shows such a message only once it is released.
        assert self.subscribe(end) == 2
        self.publish(end, "", qos=2)
        messages = list(itertools.takewhile(lambda each: each.topic != end, iter(self.next, None)))
        self.unsubscribe(end)
        return messages

    def disconnect(self):
        """Returns once the broker has closed its side too."""
        with self._client.socket().dup() as connection:
            self._client.disconnect()
            wait_until(lambda: not self._client.socket(), "it is sent", pause=self._client.loop)
            connection.settimeout(PATIENCE_SECONDS)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(4096):
                pass

    def close(self):
        if self._client and self._client.socket():
            self._client.socket().close()

    def _wait(self, condition, what):
        def step(seconds):
            assert self._client.socket(), f"the broker closed the connection before {what}"
            self._client.loop(seconds)

        return wait_until(condition, what, pause=step)

    def _answer(self, mid):
        self._wait(lambda: mid in self._answers, f"packet {mid} is answered")
        return self._answers.pop(mid)

    def _on_connect(self, _client, _data, flags, code, properties):
        self.connack = Packet(
            Kind.CONNACK,
            codes=[code.value],
            properties=from_paho(properties),
            session_present=flags.session_present,
        )

    def _on_answer(self, _client, _data, mid, codes, _properties):
        self._answers[mid] = codes

    def _on_message(self, _client, _data, message):
        self._messages.append(
            Packet(
                Kind.PUBLISH,
                packet_id=message.mid or None,
                properties=from_paho(message.properties),
                topic=message.topic,
                payload=message.payload,
                qos=message.qos,
                retain=bool(message.retain),
                dup=bool(message.dup),
            )
        )
