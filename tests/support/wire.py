"""AMQP 0-9-1 bytes that a client library would refuse to write."""

import struct

import pika

PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
FRAME_PREFIX = struct.Struct(">BHI")
FRAME_END = b"\xce"
FRAME_OVERHEAD_BYTES = FRAME_PREFIX.size + len(FRAME_END)
FRAME_MAX_BYTES = 131072
CONNECTION_START = b"\x00\x0a\x00\x0a"

NO_PROPERTIES = b"\x00\x00"
PERSISTENT_PROPERTIES = b"\x10\x00\x02"


def frame(kind, channel, payload):
    return FRAME_PREFIX.pack(kind, channel, len(payload)) + payload + FRAME_END


def method_frame(channel, method):
    return pika.frame.Method(channel, method).marshal()


def header_frame(channel, body_bytes, properties=NO_PROPERTIES):
    return frame(HEADER, channel, struct.pack(">HHQ", 60, 0, body_bytes) + properties)


def message_frames(channel, publish, body, properties=NO_PROPERTIES):
    step = FRAME_MAX_BYTES - FRAME_OVERHEAD_BYTES
    bodies = (frame(BODY, channel, body[at : at + step]) for at in range(0, len(body), step))
    header = header_frame(channel, len(body), properties)
    return b"".join([method_frame(channel, publish), header, *bodies])


def decode_method(payload):
    method = pika.spec.methods[int.from_bytes(payload[:4])]()
    method.decode(payload, 4)
    return method


def frames_from_broker(stream):
    """Yields each frame with its offset, or nothing if the stream is another protocol's."""
    at = 0
    while stream[7:11] == CONNECTION_START and at < len(stream):
        kind, channel, size = FRAME_PREFIX.unpack_from(stream, at)
        yield at, kind, channel, stream[at + FRAME_PREFIX.size :][:size]
        at += size + FRAME_OVERHEAD_BYTES


def short_string(data):
    return bytes([len(data)]) + data


def sized(data):
    """A long string, a table or an array: its length, then its content."""
    return struct.pack(">I", len(data)) + data


def table(fields):
    """Each value is already encoded, with its type letter."""
    return sized(b"".join(short_string(name) + value for name, value in fields.items()))


def nested_tables(depth):
    nest = sized(b"")
    for _ in range(depth - 1):
        nest = table({b"": b"F" + nest})
    return nest


def nested_arrays(depth):
    nest = sized(b"")
    for _ in range(depth - 2):
        nest = sized(b"A" + nest)
    return table({b"": b"A" + nest})


def headers_property(encoded_table):
    return b"\x20\x00" + encoded_table


def start_ok_frame(client_properties):
    credentials = short_string(b"PLAIN") + sized(b"\0guest\0guest") + short_string(b"en_US")
    return frame(METHOD, 0, struct.pack(">HH", 10, 11) + client_properties + credentials)


def queue_declare_frame(channel, queue, arguments):
    name_and_flags = short_string(queue.encode()) + b"\x02"
    return frame(METHOD, channel, struct.pack(">HHH", 50, 10, 0) + name_and_flags + arguments)
