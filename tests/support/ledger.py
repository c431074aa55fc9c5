"""Numbered messages, and a record of what became of each across crashes."""

import hashlib

from support import KIB, MIB
from support.raw import RawClient


def numbered_body(number):
    """A body that can be checked from its number."""
    prefix = number.to_bytes(8)
    return prefix + hashlib.shake_128(prefix).digest(_size_of(number))


def number_of(body):
    return int.from_bytes(body[:8])


def _size_of(number):
    """Most are small. A few span several frames, and fewer still several journal writes."""
    if number % 4999 == 0:
        return 3 * MIB
    return 200 * KIB if number % 997 == 0 else number * 31 % 700


class Ledger:
    """One queue, fed by one publisher and read by one consumer at a time."""

    def __init__(self):
        self.sent_count = 0
        self.confirmed = set()
        self.delivered = set()
        self.acknowledged = set()
        self._highest_delivered = 0
        self._previous = 0

    def next_body(self):
        self.sent_count += 1
        return numbered_body(self.sent_count)

    def begin_consumer(self):
        self._previous = 0

    def record_delivery(self, body, *, redelivered):
        number = number_of(body)
        assert 1 <= number <= self.sent_count, f"message {number} was never sent"
        assert body == numbered_body(number), f"message {number} is damaged"
        assert number > self._previous, f"message {number} came after {self._previous}"
        if number in self.delivered:
            # None: the consumer's protocol has no such flag.
            assert redelivered is not False, (
                f"message {number} came again without the redelivered flag"
            )
        else:
            assert number > self._highest_delivered, f"message {number} was overtaken"
            self._highest_delivered = number
        self._previous = number
        self.delivered.add(number)
        return number

    def read_what_is_left(self, url, queue):
        self.begin_consumer()
        with RawClient(url) as client:
            count = client.log_in().declare(queue).message_count
            client.consume(queue, auto_ack=True)
            for _ in range(count):
                deliver, body = client.read_delivery()
                self.acknowledged.add(self.record_delivery(body, redelivered=deliver.redelivered))

    def lost(self):
        """A delivered message counts like a confirmed one: it is stored before it is forwarded."""
        return sorted((self.confirmed | self.delivered) - self.acknowledged)
