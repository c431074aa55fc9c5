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
from support.waiting import wait_until

FILE_WRITES = ("pwrite64", "pwritev", "pwritev2")
SOCKET_WRITES = ("write", "writev", "sendto", "sendmsg")
SYNC = "fdatasync"

_ENTRY = re.compile(r"(?P<name>\w+)\(\d+<(?P<path>[^>]*)>(?P<rest>.*)")
_RESULT = re.compile(r"\)\s+= (-?\d+)[^\"]*$")
_MARK = re.compile(rb"\[mark (\d+)/(\d+)]")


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


def slow_reads(millis):
    """Wraps a command, whose reads from files then each take that long."""
    options = ["-D", "-f", "-o/dev/null", "--trace=pread64"]
    return ["strace", *options, f"--inject=pread64:delay_enter={millis}ms"]


def marked_body(channel, tag):
    """A body that says which confirm belongs to it."""
    return f"[mark {channel}/{tag}]".encode()


def calls_of(broker, log):
    """For a broker that has ended."""
    last_line = re.compile(rf"^{broker.process.pid} +\+\+\+ ", re.MULTILINE)
    wait_until(lambda: last_line.search(log.read_text()), "strace has logged the broker's exit")
    return parse(log.read_text())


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


def publisher_confirm_times(calls, publisher):
    """For a log with one publisher, the client of a row, whose nth body is `marked_body(1, n)`."""
    times = {}
    for stream in _streams(calls):
        for offset, count in publisher.confirms_in(stream.data):
            times.update({(1, n + 1): stream.time_of(offset) for n in range(len(times), count)})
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
    """When each marked body was first written to a socket, in any protocol."""
    times = {}
    for stream in _streams(calls):
        for mark in _MARK.finditer(stream.data):
            (message,) = _marks(mark[0])
            times[message] = min(times.get(message, math.inf), stream.time_of(mark.start()))
    return times


def too_early(times, durable):
    return sorted(
        message for message, time in times.items() if time < durable.get(message, math.inf)
    )


def _frames_sent(calls):
    """Yields each AMQP frame with the time at which the write of its first byte began."""
    for stream in _streams(calls):
        for offset, *frame in wire.frames_from_broker(stream.data):
            yield stream.time_of(offset), *frame


def _streams(calls):
    sockets = defaultdict(list)
    for call in calls:
        if call.name in SOCKET_WRITES and call.path.startswith("socket:"):
            sockets[call.path].append(call)
    return map(_Stream, sockets.values())


class _Stream:
    """All that was written to one socket."""

    def __init__(self, writes):
        self.data = b"".join(write.data for write in writes)
        self._writes = writes
        self._ends = list(itertools.accumulate(len(write.data) for write in writes))

    def time_of(self, offset):
        return self._writes[bisect.bisect_right(self._ends, offset)].began


def _marks(data):
    return [(int(channel), int(tag)) for channel, tag in _MARK.findall(data)]


def _unescape(text):
    return bytes.fromhex(text.replace("\\x", "")) if text.startswith("\\x") else text.encode()
