"""A server's MQTT packets, read strictly: whatever the standard forbids fails the test."""

import io
from dataclasses import dataclass, field

from support.mqtt.wire import FIXED_FLAGS, PROPERTIES, V5, Kind

PROPERTY_NAMES = {identifier: name for name, (identifier, _) in PROPERTIES.items()}
REPEATABLE = {"subscription_ids", "user_properties"}

# v5 3.2.2-8, 3.4.2-1, 3.5.2-1, 3.6.2-1, 3.7.2-1, 3.9.3-2, 3.11.3-2, 3.14.2-1.
V5_CODES = {
    Kind.CONNACK: bytes.fromhex("00 80 81 82 83 84 85 86 87 88 89 8a 8c 90 95 97 99 9a9b9c9d9f"),
    Kind.PUBACK: bytes.fromhex("00 10 80 83 87 90 91 97 99"),
    Kind.PUBREC: bytes.fromhex("00 10 80 83 87 90 91 97 99"),
    Kind.PUBREL: bytes.fromhex("00 92"),
    Kind.PUBCOMP: bytes.fromhex("00 92"),
    Kind.SUBACK: bytes.fromhex("00 01 02 80 83 87 8f 91 97 9e a1 a2"),
    Kind.UNSUBACK: bytes.fromhex("00 11 80 83 87 8f 91"),
    Kind.DISCONNECT: bytes.fromhex("00 80 81 82 83 87 89 8b 8d 8e 8f 90") + bytes(range(147, 163)),
}
# v3 3.2.2-6, 3.9.3-2.
V3_CODES = {Kind.CONNACK: bytes(range(6)), Kind.SUBACK: bytes.fromhex("00 01 02 80")}


@dataclass
class Packet:
    """A packet from the server."""

    kind: Kind
    packet_id: int | None = None
    codes: list = field(default_factory=list)
    properties: dict = field(default_factory=dict)
    session_present: bool = False
    topic: str = ""
    payload: bytes = field(default=b"", repr=False)
    qos: int = 0
    retain: bool = False
    dup: bool = False

    @property
    def code(self):
        (code,) = self.codes or [0]
        return code

    @property
    def reason(self):
        return self.properties.get("reason_string", "")

    @property
    def text(self):
        return self.payload.decode()


class Reader(io.BytesIO):
    def exactly(self, count):
        data = self.read(count)
        assert len(data) == count, "the packet ends too soon"
        return data

    def at_end(self):
        return self.tell() == len(self.getbuffer())

    def value(self, form):
        match form:
            case "binary":
                return self.exactly(self.value(2))
            case "text":
                # v5 1.5.4-1, 1.5.4-2; v3 1.5.3-1, 1.5.3-2.
                text = self.value("binary").decode()
                assert "\0" not in text
                return text
            case "pair":
                return self.value("text"), self.value("text")
            case "varint":
                return read_varint(self.exactly)
        return int.from_bytes(self.exactly(form))

    def properties(self):
        block = Reader(self.exactly(self.value("varint")))
        properties = {}
        while not block.at_end():
            name = PROPERTY_NAMES[block.value(1)]
            value = block.value(PROPERTIES[name][1])
            if name in REPEATABLE:
                properties.setdefault(name, []).append(value)
            else:
                assert name not in properties, f"{name} came twice"
                properties[name] = value
        return properties


def read_varint(read):
    number = 0
    for place in range(4):
        (digit,) = read(1)
        number |= (digit & 0x7F) << 7 * place
        if digit < 0x80:
            assert digit or not place, "v5 1.5.5-1: a number takes the fewest bytes"
            return number
    raise AssertionError("a number takes more than four bytes")


def decode(version, first_byte, body):
    kind, flags = Kind(first_byte >> 4), first_byte & 0x0F
    reader, result = Reader(body), Packet(kind)
    properties = reader.properties if version == V5 else dict
    if kind == Kind.PUBLISH:
        result.dup, result.qos, result.retain = bool(flags & 8), flags >> 1 & 3, bool(flags & 1)
        result.topic = reader.value("text")
        result.packet_id = reader.value(2) if result.qos else None
        result.properties, result.payload = properties(), reader.read()
        return result

    assert flags == FIXED_FLAGS.get(kind, 0), "v5 2.1.3-1; v3 2.2.2-1: reserved flags"
    if kind == Kind.CONNACK:
        present, code = reader.exactly(2)
        assert present <= 1, "v5 3.2.2-1: reserved flags"
        result.session_present, result.codes = bool(present), [code]
        result.properties = properties()
    elif kind in (Kind.SUBACK, Kind.UNSUBACK):
        result.packet_id, result.properties = reader.value(2), properties()
        result.codes = list(reader.read())
    elif kind != Kind.PINGRESP:
        result.packet_id = None if kind == Kind.DISCONNECT else reader.value(2)
        result.codes = list(reader.read(1))
        result.properties = {} if reader.at_end() else properties()
    assert reader.at_end(), f"bytes are left over in {result}"
    allowed = (V5_CODES if version == V5 else V3_CODES).get(kind, b"")
    assert all(code in allowed for code in result.codes), f"no such code: {result}"
    return result
