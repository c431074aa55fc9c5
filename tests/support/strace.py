"""Reads from an strace log when messages were written, synced, confirmed and delivered.

Time is the line number: strace logs the entries and returns of all threads in one order.
"""

import bisect
import itertools
import math
import re
from collections import defaultdict
from typing import NamedTuple

from pika.spec import Basic

from support import MIB, wire
from support.raw import Confirms

FILE_WRITES = ("pwrite64", "pwritev", "pwritev2")
SOCKET_WRITES = ("write", "writev", "sendto", "sendmsg")
SYNC = "fdatasync"

_ENTRY = re.compile(r"(?P<name>\w+)\(\d+<(?P<path>[^>]*)>(?P<rest>.*)")
_RESULT = re.compile(r"\)\s+= (-?\d+)[^\"]*$")
_MARK = re.compile(rb"<mark (\d+)/(\d+)>")


class Call(NamedTuple):
    name: str
    path: str
    data: bytes
    result: int
    began: int
    ended: int


def command(log, fault):
    """Wraps a command. `-D` leaves it its own process id, and `fault` is applied to its syncs."""
    calls = ",".join([*FILE_WRITES, *SOCKET_WRITES, SYNC])
    options = ["-D", "-f", "-y", "-xx", f"-s{MIB // 4}", f"-o{log}"]
    return ["strace", *options, f"--trace={calls}", f"--inject={SYNC}:{fault}"]


def marked_body(channel, tag):
    """A body that says which confirm belongs to it."""
    return f"<mark {channel}/{tag}>".encode()


def parse(log_text):
    calls = []
    unfinished = {}
    for now, line in enumerate(log_text.splitlines()):
        thread, event = line.split(maxsplit=1)
        if entry := _ENTRY.match(event):
            unfinished[thread] = (entry, now)
        if (result := _RESULT.search(event[-200:])) and thread in unfinished:
            entry, began = unfinished.pop(thread)
            data = b"".join(map(_unescape, entry["rest"].split('"')[1::2]))
            path = _unescape(entry["path"]).decode()
            count = int(result[1])
            calls.append(Call(entry["name"], path, data[: max(count, 0)], count, began, now))
    return sorted(calls, key=lambda call: call.began)


def durable_times(calls):
    """When a sync, begun after the write that holds a message had returned, itself returned."""
    unsynced = defaultdict(list)
    durable = {}
    for call in calls:
        if call.name in FILE_WRITES:
            unsynced[call.path].append(call)
        elif call.name == SYNC:
            covered = [write for write in unsynced[call.path] if write.ended < call.began]
            unsynced[call.path] = [write for write in unsynced[call.path] if write not in covered]
            # A later success says nothing about the pages of a sync that failed.
            for write in covered if call.result == 0 else []:
                for message in _marks(write.data):
                    durable.setdefault(message, call.ended)
    return durable


def confirm_times(calls):
    confirms = defaultdict(Confirms)
    times = {}
    for time, kind, channel, payload in _frames_sent(calls):
        if kind == wire.METHOD and isinstance(ack := wire.decode_method(payload), Basic.Ack):
            times.update({(channel, tag): time for tag in confirms[channel].record(ack)})
    return times


def method_times(calls, method_type):
    """When each such method was sent, for a log in which one connection gets them."""
    return [
        time
        for time, kind, _, payload in _frames_sent(calls)
        if kind == wire.METHOD and isinstance(wire.decode_method(payload), method_type)
    ]


def has_synced_write(calls, after, before):
    """Whether a write and then a sync of its file lie wholly between these times."""
    between = [call for call in calls if after < call.began and call.ended < before]
    return any(
        sync.name == SYNC and sync.result == 0 and sync.path == write.path
        for write in between
        if write.name in FILE_WRITES
        for sync in between
        if write.ended < sync.began
    )


def delivery_times(calls):
    bodies = (
        (time, payload) for time, kind, _, payload in _frames_sent(calls) if kind == wire.BODY
    )
    return {message: time for time, body in bodies for message in _marks(body)}


def too_early(times, durable):
    return sorted(
        message for message, time in times.items() if time < durable.get(message, math.inf)
    )


def _frames_sent(calls):
    """Yields each frame with the time at which the write of its first byte began."""
    sockets = defaultdict(list)
    for call in calls:
        if call.name in SOCKET_WRITES and call.path.startswith("socket:"):
            sockets[call.path].append(call)
    for writes in sockets.values():
        stream = b"".join(write.data for write in writes)
        if stream[7:11] != b"\x00\x0a\x00\x0a":  # connection.start
            continue
        ends = list(itertools.accumulate(len(write.data) for write in writes))
        at = 0
        while at < len(stream):
            kind, channel, size = wire.FRAME_PREFIX.unpack_from(stream, at)
            payload = stream[at + wire.FRAME_PREFIX.size :][:size]
            yield writes[bisect.bisect_right(ends, at)].began, kind, channel, payload
            at += size + wire.FRAME_OVERHEAD_BYTES


def _marks(data):
    return [(int(channel), int(tag)) for channel, tag in _MARK.findall(data)]


def _unescape(text):
    return bytes.fromhex(text.replace("\\x", "")) if text.startswith("\\x") else text.encode()
