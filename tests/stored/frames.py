"""Reads a journal's files as docs/storage.md describes them, without any of the broker's code."""

import io
import struct

MAGIC = b"WAYBILL\n"
BLOCK_BYTES = 4096
FRAME_HEADER = struct.Struct("<IIB")
FILE_HEADER = struct.Struct("<QIQQQ")
WRITE_HEADER = struct.Struct("<QIIQ")
BODY_HEADER = struct.Struct("<QIII")
MESSAGE_HEADER = struct.Struct("<BBBBHHQI")
WRITE, BODY, CHANGE = 2, 4, 5


class Fields(io.BytesIO):
    def byte(self):
        return self.read(1)[0]

    def varint(self):
        byte = self.byte()
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7

    def sized(self):
        return self.read(self.varint())

    def unpack(self, layout):
        return layout.unpack(self.read(layout.size))


def frames_of(file):
    """Yields the kind and the payload of each frame. `waybill check` answers for the checksums."""
    data = file.read_bytes()
    assert data.startswith(MAGIC), file
    if not file.suffix:
        yield from _frames_in(data[len(MAGIC) :])
        return
    header = next(_frames_in(data[len(MAGIC) : BLOCK_BYTES]))
    yield header
    salt, _, _, index_offset, _ = FILE_HEADER.unpack(header[1])
    at = BLOCK_BYTES
    while at < index_offset:
        own_salt, size_bytes, _, _ = WRITE_HEADER.unpack_from(data, at + FRAME_HEADER.size)
        if own_salt != salt:
            break
        yield from _frames_in(data[at : at + size_bytes])
        at += size_bytes
    yield from _frames_in(data[index_offset:])


def envelope_of(body):
    """The format, the flags and the options' tags, or `None` for a later part of a message."""
    fields = Fields(body)
    *_, part_offset = fields.unpack(BODY_HEADER)
    if part_offset:
        return None
    fields.sized()
    message_format, flags, _, exchange_bytes, key_bytes, options_bytes, _, _ = fields.unpack(
        MESSAGE_HEADER
    )
    fields.read(exchange_bytes + key_bytes)
    options, tags = Fields(fields.read(options_bytes)), []
    while options.tell() < options_bytes:
        tags.append(options.byte())
        options.read(int.from_bytes(options.read(2), "little"))
    return message_format, flags, tags


def _frames_in(data):
    fields = Fields(data)
    while fields.tell() + FRAME_HEADER.size <= len(data):
        length, _, kind = fields.unpack(FRAME_HEADER)
        if not length:
            return
        yield kind, fields.read(length - 1)
