"""A client's MQTT packets as bytes. It writes whatever it is told to, right or wrong."""

import enum
from dataclasses import dataclass, field

V3_1, V3_1_1, V5 = 3, 4, 5
HOUR_SECONDS = 3600
FOR_EVER = 0xFFFF_FFFF

Kind = enum.IntEnum(
    "Kind",
    "CONNECT CONNACK PUBLISH PUBACK PUBREC PUBREL PUBCOMP SUBSCRIBE SUBACK UNSUBSCRIBE UNSUBACK "
    "PINGREQ PINGRESP DISCONNECT AUTH",
)
FIXED_FLAGS = {Kind.PUBREL: 2, Kind.SUBSCRIBE: 2, Kind.UNSUBSCRIBE: 2}


class Code(enum.IntEnum):
    SUCCESS = 0x00
    WITH_WILL = 0x04
    NO_SUBSCRIBERS = 0x10
    NO_SUBSCRIPTION = 0x11
    UNSPECIFIED = 0x80
    MALFORMED = 0x81
    PROTOCOL_ERROR = 0x82
    IMPLEMENTATION_SPECIFIC = 0x83
    UNSUPPORTED_VERSION = 0x84
    BAD_CLIENT_ID = 0x85
    BAD_LOGIN = 0x86
    NOT_AUTHORIZED = 0x87
    SHUTTING_DOWN = 0x8B
    BAD_AUTHENTICATION_METHOD = 0x8C
    KEEP_ALIVE_TIMEOUT = 0x8D
    TAKEN_OVER = 0x8E
    BAD_FILTER = 0x8F
    BAD_TOPIC = 0x90
    PACKET_ID_NOT_FOUND = 0x92
    RECEIVE_MAXIMUM_EXCEEDED = 0x93
    BAD_TOPIC_ALIAS = 0x94
    TOO_LARGE = 0x95
    QUOTA_EXCEEDED = 0x97
    ADMINISTRATIVE_ACTION = 0x98
    BAD_PAYLOAD_FORMAT = 0x99


# Each property's identifier, and its type or its width in bytes.
PROPERTIES = {
    "payload_format": (0x01, 1),
    "message_expiry": (0x02, 4),
    "content_type": (0x03, "text"),
    "response_topic": (0x08, "text"),
    "correlation_data": (0x09, "binary"),
    "subscription_ids": (0x0B, "varint"),
    "session_expiry": (0x11, 4),
    "assigned_client_id": (0x12, "text"),
    "server_keep_alive": (0x13, 2),
    "authentication_method": (0x15, "text"),
    "authentication_data": (0x16, "binary"),
    "request_problem_information": (0x17, 1),
    "will_delay": (0x18, 4),
    "request_response_information": (0x19, 1),
    "response_information": (0x1A, "text"),
    "server_reference": (0x1C, "text"),
    "reason_string": (0x1F, "text"),
    "receive_maximum": (0x21, 2),
    "topic_alias_maximum": (0x22, 2),
    "topic_alias": (0x23, 2),
    "maximum_qos": (0x24, 1),
    "retain_available": (0x25, 1),
    "user_properties": (0x26, "pair"),
    "maximum_packet_size": (0x27, 4),
    "wildcards_available": (0x28, 1),
    "subscription_ids_available": (0x29, 1),
    "shared_available": (0x2A, 1),
}


@dataclass
class Will:
    topic: str | bytes
    payload: str | bytes = "gone"
    qos: int = 1
    retain: bool = False
    properties: dict = field(default_factory=dict)


def as_bytes(value):
    return value.encode() if isinstance(value, str) else value


def varint(number):
    rest, digit = divmod(number, 128)
    return bytes([digit | 0x80]) + varint(rest) if rest else bytes([digit])


def sized(value):
    data = as_bytes(value)
    return len(data).to_bytes(2) + data


def packet(kind, body=b"", flags=None):
    flags = FIXED_FLAGS.get(kind, 0) if flags is None else flags
    return bytes([kind << 4 | flags]) + varint(len(body)) + body


def encode_properties(properties):
    """A list repeats its property, and the bytes of `extra` are appended as they are."""
    encoded = []
    for name, values in properties.items():
        if name != "extra":
            identifier, form = PROPERTIES[name]
            for value in values if isinstance(values, list) else [values]:
                encoded += [bytes([identifier]), _encode_value(form, value)]
    data = b"".join(encoded) + properties.get("extra", b"")
    return varint(len(data)) + data


def _encode_value(form, value):
    match form:
        case "text" | "binary":
            return sized(value)
        case "pair":
            return sized(value[0]) + sized(value[1])
        case "varint":
            return varint(value)
    return value.to_bytes(form)


def subscription_options(qos, *, no_local=False, retain_as_published=False, retain_handling=0):
    return qos | no_local << 2 | retain_as_published << 3 | retain_handling << 4


class Writer:
    """The packets of a client of one version. Keywords that are not named are properties."""

    def __init__(self, version):
        self.version = version

    def connect(
        self,
        client_id="",
        *,
        clean=True,
        keep_alive=0,
        will=None,
        user=None,
        password=None,
        flags=None,
        protocol=None,
        **properties,
    ):
        """`flags` stand in for the true ones, and `protocol` for the name and the level."""
        name, level = protocol or ("MQIsdp" if self.version == V3_1 else "MQTT", self.version)
        true_flags = clean << 1 | (user is not None) << 7 | (password is not None) << 6
        payload = sized(client_id)
        if will:
            true_flags |= 1 << 2 | will.qos << 3 | will.retain << 5
            payload += self._properties(will.properties) + sized(will.topic) + sized(will.payload)
        payload += b"".join(sized(part) for part in (user, password) if part is not None)
        head = sized(name) + bytes([level, true_flags if flags is None else flags])
        head += keep_alive.to_bytes(2) + self._properties(properties)
        return packet(Kind.CONNECT, head + payload)

    def publish(
        self, topic, payload=b"", *, qos=0, packet_id=1, retain=False, dup=False, **properties
    ):
        head = sized(topic) + (packet_id.to_bytes(2) if qos else b"") + self._properties(properties)
        return packet(Kind.PUBLISH, head + as_bytes(payload), dup << 3 | qos << 1 | retain)

    def answer(self, kind, packet_id, code=None, **properties):
        """A PUBACK, PUBREC, PUBREL or PUBCOMP."""
        return packet(kind, packet_id.to_bytes(2) + self._reason(code, properties))

    def subscribe(self, *filters_and_options, packet_id=1, **properties):
        payload = b"".join(sized(each) + bytes([options]) for each, options in filters_and_options)
        head = packet_id.to_bytes(2) + self._properties(properties)
        return packet(Kind.SUBSCRIBE, head + payload)

    def unsubscribe(self, *filters, packet_id=1, **properties):
        head = packet_id.to_bytes(2) + self._properties(properties)
        return packet(Kind.UNSUBSCRIBE, head + b"".join(map(sized, filters)))

    def disconnect(self, code=None, **properties):
        return packet(Kind.DISCONNECT, self._reason(code, properties))

    def _reason(self, code, properties):
        if properties:
            return bytes([code or 0]) + self._properties(properties)
        return b"" if code is None else bytes([code])

    def _properties(self, properties):
        assert self.version == V5 or not properties, "only MQTT 5 has properties"
        return encode_properties(properties) if self.version == V5 else b""
