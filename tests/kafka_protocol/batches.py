"""Record batches put together byte by byte, also in ways that no client would."""

import struct

from kafka.record.util import calc_crc32c, encode_varint

from support.kafka_wire import CODECS, Record, batch

# Where the fields of a batch's header are.
LENGTH, MAGIC, CHECKSUM, ATTRIBUTES, LAST_DELTA, COUNT, RECORDS = 8, 16, 17, 21, 23, 57, 61
GOOD = batch(Record(b"value", b"key"))


def varint(number):
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def changed(data, at, replacement):
    return data[:at] + replacement + data[at + len(replacement) :]


def sealed(data):
    """With the length and the checksum that fit it."""
    data = changed(data, LENGTH, (len(data) - LENGTH - 4).to_bytes(4))
    return changed(data, CHECKSUM, calc_crc32c(data[ATTRIBUTES:]).to_bytes(4))


def holding(records, *, codec="none", count=1):
    head = changed(GOOD[:RECORDS], ATTRIBUTES, struct.pack(">hi", CODECS.index(codec), count - 1))
    return sealed(changed(head, COUNT, count.to_bytes(4)) + records)


def record(*fields):
    """Its fields from the key on."""
    body = bytes(3) + b"".join(varint(it) if isinstance(it, int) else it for it in fields)
    return varint(len(body)) + body
