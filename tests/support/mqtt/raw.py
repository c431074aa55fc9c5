"""An MQTT client on a bare socket, which answers nothing unless it is told to."""

import contextlib
import itertools
import socket
from collections import deque

from support.client import unique
from support.mqtt.decode import decode, read_varint
from support.mqtt.wire import V3_1_1, V5, Kind, Writer, packet, subscription_options, varint
from support.waiting import PATIENCE_SECONDS

MAY_ALWAYS_EXPLAIN = (Kind.PUBLISH, Kind.CONNACK, Kind.DISCONNECT)


class RawClient:
    """Every packet that it reads is checked against the rules that hold for all of them."""

    def __init__(self, address, version):
        self.version = version
        self.wire = Writer(version)
        self.id = None
        self.connack = None
        self.socket = socket.create_connection(address, PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self.socket.makefile("rb")
        self._asked = {}
        self._aliases = {}
        self._set_aside = deque()
        self._packet_ids = itertools.cycle(range(1000, 60_000))

    def connect(self, client_id, **options):
        self.id, self._asked = client_id, options
        self.send(self.wire.connect(client_id, **options))
        return self.expect(Kind.CONNACK)

    @property
    def session_present(self):
        return self.connack.session_present

    def send(self, *packets):
        self.socket.sendall(b"".join(packets))

    def read(self):
        return self._set_aside.popleft() if self._set_aside else self._receive()

    def expect(self, kind, packet_id=None):
        """The next packet of this kind. Deliveries that come before it are kept for later."""
        found = next((each for each in self._set_aside if each.kind == kind), None)
        if found:
            self._set_aside.remove(found)
        else:
            while (found := self._receive()).kind != kind:
                assert found.kind in (Kind.PUBLISH, Kind.PUBREL), f"no {kind.name}, but {found}"
                self._set_aside.append(found)
        # v5 2.2.1-5, 2.2.1-6; v3 2.3.1-6, 2.3.1-7.
        assert packet_id in (None, found.packet_id), found
        return found

    def answer(self, kind, packet_id, code=None, **properties):
        self.send(self.wire.answer(kind, packet_id, code, **properties))

    def ping(self):
        self.send(packet(Kind.PINGREQ))
        self.expect(Kind.PINGRESP)

    def suback(self, *filters_and_options, **properties):
        packet_id = next(self._packet_ids)
        self.send(self.wire.subscribe(*filters_and_options, packet_id=packet_id, **properties))
        return self.expect(Kind.SUBACK, packet_id)

    def subscribe(self, topic_filter, qos=2, *, identifier=None, **options):
        properties = {"subscription_ids": identifier} if identifier else {}
        return self.suback((topic_filter, subscription_options(qos, **options)), **properties).code

    def unsubscribe(self, *filters):
        packet_id = next(self._packet_ids)
        self.send(self.wire.unsubscribe(*filters, packet_id=packet_id))
        return self.expect(Kind.UNSUBACK, packet_id).codes

    def offer(self, topic, payload, *, qos=1, packet_id=None, **options):
        """Sends a PUBLISH, and returns its PUBACK or PUBREC."""
        packet_id = packet_id or next(self._packet_ids)
        self.send(self.wire.publish(topic, payload, qos=qos, packet_id=packet_id, **options))
        return self.expect(Kind.PUBACK if qos == 1 else Kind.PUBREC, packet_id)

    def release(self, packet_id):
        self.answer(Kind.PUBREL, packet_id)
        return self.expect(Kind.PUBCOMP, packet_id)

    def publish(self, topic, *payloads, qos=1, **options):
        """Returns once the broker has taken them all."""
        if qos == 0:
            self.send(*(self.wire.publish(topic, each, **options) for each in payloads))
            self.round_trip()
            return
        for payload in payloads:
            answer = self.offer(topic, payload, qos=qos, **options)
            assert answer.code < 0x80, answer
            if qos == 2:
                self.release(answer.packet_id)

    def publish_many(self, topics_and_payloads, *, qos=1, window=500, **options):
        """Publishes with many in flight."""
        messages = iter(topics_and_payloads)
        while batch := dict(enumerate(itertools.islice(messages, window), 1)):
            self.send(
                *(self.wire.publish(*batch[n], qos=qos, packet_id=n, **options) for n in batch)
            )
            for packet_id in batch:
                assert self.expect(Kind.PUBACK if qos == 1 else Kind.PUBREC, packet_id).code < 0x80
            if qos == 2:
                self.send(*(self.wire.answer(Kind.PUBREL, packet_id) for packet_id in batch))
                for packet_id in batch:
                    self.expect(Kind.PUBCOMP, packet_id)

    def hold(self, count):
        """The next messages, left unacknowledged."""
        return [self.expect(Kind.PUBLISH) for _ in range(count)]

    def acknowledge(self, *messages):
        for message in messages:
            if message.qos == 1:
                self.answer(Kind.PUBACK, message.packet_id)
            elif message.qos == 2:
                self.answer(Kind.PUBREC, message.packet_id)
                self.expect(Kind.PUBREL, message.packet_id)
                self.answer(Kind.PUBCOMP, message.packet_id)

    def next(self):
        message = self.expect(Kind.PUBLISH)
        self.acknowledge(message)
        return message

    def take(self, count, *, held=()):
        """The next messages, from those held on, acknowledged without waiting for each in turn."""
        self._set_aside.extendleft(reversed(held))
        messages, unreleased = [], 0
        while len(messages) < count or unreleased:
            found = self.read() if len(messages) < count else self.expect(Kind.PUBREL)
            if found.kind == Kind.PUBREL:
                self.answer(Kind.PUBCOMP, found.packet_id)
                unreleased -= 1
                continue
            assert found.kind == Kind.PUBLISH, found
            messages.append(found)
            unreleased += found.qos == 2
            if found.qos:
                self.answer(Kind.PUBACK if found.qos == 1 else Kind.PUBREC, found.packet_id)
        return messages

    def drain(self):
        """Everything that comes before a last message, which the client sends to itself."""
        end = unique("end")
        assert self.subscribe(end) == 2
        self.publish(end, "")
        messages = list(itertools.takewhile(lambda each: each.topic != end, iter(self.next, None)))
        self.unsubscribe(end)
        return messages

    def round_trip(self):
        """Unlike a ping, this is answered only after whatever the client sent before it."""
        self.unsubscribe("nothing")

    def is_quiet(self):
        """Whether nothing more has come. It works also while the client's window is full."""
        self.round_trip()
        self.round_trip()
        return not self._set_aside

    def until_closed(self):
        packets = []
        with contextlib.suppress(ConnectionError):
            while True:
                packets.append(self.read())
        return packets

    def expect_closed(self, *codes):
        """Only a DISCONNECT with one of these codes comes before the end; in MQTT 3, nothing."""
        packets = self.until_closed()
        if self.version != V5 or not codes:
            assert packets == []
            return None
        assert [each.kind for each in packets] == [Kind.DISCONNECT], packets
        assert packets[0].code in codes, packets
        return packets[0]

    def disconnect(self, code=None, **properties):
        self.send(self.wire.disconnect(code, **properties))
        self.drop()

    def drop(self):
        """Leaves without a word, and returns once the broker has noticed."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
        self.until_closed()
        self.close()

    def close(self):
        self._input.close()
        self.socket.close()

    def _exactly(self, count):
        data = self._input.read(count)
        if len(data) < count:
            raise ConnectionResetError("the broker closed the connection")
        return data

    def _receive(self):
        (first_byte,) = self._exactly(1)
        body = self._exactly(read_varint(self._exactly))
        size = 1 + len(varint(len(body))) + len(body)
        # A refused CONNECT may be answered in MQTT 3's form, which every client can read.
        is_old_refusal = first_byte >> 4 == Kind.CONNACK and len(body) == 2 and body[1]
        found = decode(V3_1_1 if is_old_refusal else self.version, first_byte, body)
        assert size <= self._asked.get("maximum_packet_size", size), f"v5 3.1.2-24: {found}"
        self._check(found)
        if found.kind == Kind.PUBLISH:
            self._check_publish(found)
        return found

    def _check(self, found):
        # v5 3.2.0-1, 3.2.0-2, 3.14.0-1, 4.12.0-6; v3 3.2.0-1.
        assert (found.kind == Kind.CONNACK) == (self.connack is None), found
        assert found.kind != Kind.AUTH
        if found.kind == Kind.CONNACK:
            self.connack = found
            assert not (found.code and found.session_present), "v5 3.2.2-6; v3 3.2.2-4"
            assert "authentication_method" not in found.properties, "v5 4.12.0-6"
        elif found.kind == Kind.DISCONNECT:
            assert self.version == V5, "a server of MQTT 3 sends no DISCONNECT"
            assert self.connack.code == 0, "v5 3.14.0-1"
            assert "session_expiry" not in found.properties, "v5 3.14.2-2"
        wants_no_reasons = self._asked.get("request_problem_information") == 0
        if wants_no_reasons and found.kind not in MAY_ALWAYS_EXPLAIN:
            assert not found.properties, "v5 3.1.2-29"

    def _check_publish(self, message):
        """Also puts the topic in place of an alias."""
        assert message.qos < 3, "3.3.1-4"
        assert message.packet_id != 0, "v5 2.2.1-4; v3 2.3.1-4"
        assert message.qos or not message.dup, "3.3.1-2, 4.3.1-1"
        if (alias := message.properties.get("topic_alias")) is not None:
            # v5 3.1.2-26, 3.1.2-27, 3.3.2-7, 3.3.2-8, 3.3.2-11.
            assert 1 <= alias <= self._asked.get("topic_alias_maximum", 0), message
            message.properties["only_alias"] = not message.topic
            message.topic = self._aliases[alias] = message.topic or self._aliases[alias]
        assert message.topic, "4.7.3-1"
        assert not {"+", "#"} & set(message.topic), "3.3.2-2"
