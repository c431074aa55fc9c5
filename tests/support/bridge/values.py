"""The values that cross the bridge. Each is a tag and its big-endian bytes.

Text, bytes, lists and maps begin with their length. Any other object stays in the JVM, and crosses
as a number. The classes here stand for the types of Java that Python does not have.
"""

import struct


class Byte(int): ...


class Short(int): ...


class Long(int): ...


class Float(float): ...


class Char(str): ...


class Handle(int):
    """The number of an object in the JVM."""


NUMBERS = {
    b"Z": (bool, struct.Struct(">?")),
    b"B": (Byte, struct.Struct(">b")),
    b"S": (Short, struct.Struct(">h")),
    b"I": (int, struct.Struct(">i")),
    b"J": (Long, struct.Struct(">q")),
    b"F": (Float, struct.Struct(">f")),
    b"D": (float, struct.Struct(">d")),
}
TAGS = {kind: tag for tag, (kind, _) in NUMBERS.items()}


def encode(value):
    match value:
        case None:
            return b"N"
        case Handle():
            return b"O" + value.to_bytes(4)
        case int() if value.bit_length() > 31 and type(value) is int:
            return encode(Long(value))
        case int() | float():
            tag = TAGS[type(value)]
            return tag + NUMBERS[tag][1].pack(value)
        case str():
            return _sized(b"C" if isinstance(value, Char) else b"T", value.encode())
        case bytes():
            return _sized(b"X", value)
        case list():
            return b"L" + len(value).to_bytes(4) + b"".join(map(encode, value))
        case dict():
            entries = (encode(name) + encode(each) for name, each in value.items())
            return b"M" + len(value).to_bytes(4) + b"".join(entries)
    raise TypeError(f"Java has nothing like {value!r}")


def decode(stream, object_of):
    """Reads one value. `object_of` is given the number of each object in it."""
    tag = stream.read(1)
    assert tag, "the JVM has ended"
    if tag == b"N":
        return None
    if tag in NUMBERS:
        kind, layout = NUMBERS[tag]
        return kind(*layout.unpack(stream.read(layout.size)))
    count = int.from_bytes(stream.read(4))
    match tag:
        case b"O":
            return object_of(count)
        case b"T":
            return stream.read(count).decode()
        case b"C":
            return Char(stream.read(count).decode())
        case b"X":
            return stream.read(count)
        case b"L":
            return [decode(stream, object_of) for _ in range(count)]
        case b"M":
            return {decode(stream, object_of): decode(stream, object_of) for _ in range(count)}
    raise ValueError(f"no value has the tag {tag!r}")


def _sized(tag, data):
    return tag + len(data).to_bytes(4) + data
