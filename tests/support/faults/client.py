"""What every protocol's clients share: they keep a pace, reconnect, and record what they see."""

import hashlib
import itertools
import random
import threading
import time

from support import KIB

TICK_SECONDS = 0.05
MESSAGES_EACH_TICK = 2
MAX_UNCONFIRMED = 100
PREFETCH = 50
CONNECT_SECONDS = 2
# Each connection draws one, so that some are given up amid a fault and others sit it out.
SILENCE_SECONDS = (1, 2, 6)


def body_of(message):
    """A few are large enough to be cut in two by a fault."""
    digest = hashlib.shake_128(message.encode())
    size = 40 * KIB if digest.digest(1) == b"\0" else 50
    return f"{message} {digest.hexdigest(size)}".encode()


def message_in(body):
    """A damaged body gives a name that nobody has sent."""
    message = body.partition(b" ")[0].decode(errors="replace")
    return message if body == body_of(message) else f"damaged {body[:60]!r}"


class Client:
    """Holds one connection at a time, each to any of its nodes."""

    def __init__(self, name, queue, nodes, history, seed):
        self.name = name
        self.queue = queue
        self.nodes = nodes
        self.history = history
        self.random = random.Random(f"{seed} {name}")
        self.stopping = threading.Event()
        self.node = None
        self.connection_count = 0
        self._give_up_at = self._silence_seconds = 0

    def run(self):
        while not self.stopping.wait(TICK_SECONDS):
            self.node = self.random.choice(self.nodes)
            self.connection_count += 1
            self._silence_seconds = self.random.choice(SILENCE_SECONDS)
            self.note_answer()
            self.use_one_connection()

    def use_one_connection(self):
        """Returns once it has failed, been lost, or `should_leave`."""
        raise NotImplementedError

    def note_answer(self):
        self._give_up_at = time.monotonic() + self._silence_seconds

    @property
    def should_leave(self):
        return self.stopping.is_set() or time.monotonic() > self._give_up_at


class Publisher(Client):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._numbers = itertools.count(1)

    def new_message(self):
        return f"{self.name}-{next(self._numbers)}"

    def record_attempt(self, message, **facts):
        """Call this before sending."""
        return self.history.record_attempt(
            message=message,
            publisher=self.name,
            connection=self.connection_count,
            node=self.node.node,
            **{"queue": self.queue} | facts,
        )

    def record_confirm(self, attempt):
        attempt.confirmed_at = time.monotonic()
        self.note_answer()


class Consumer(Client):
    def record_delivery(self, body, **facts):
        """Call this before acknowledging."""
        self.note_answer()
        return self.history.record_delivery(
            message=message_in(body), queue=self.queue, node=self.node.node, **facts
        )
