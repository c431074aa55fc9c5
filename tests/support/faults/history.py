"""What the clients saw and what was done to the cluster, with times from one monotonic clock."""

import math
import threading
import time
from dataclasses import dataclass, field


@dataclass
class Attempt:
    """One sending of a message. A message that is sent again has several."""

    message: str
    queue: str
    publisher: str
    connection: int
    node: str
    at: float
    transaction: str | None = None
    # By a duplicate id, or by QoS 2.
    is_stored_once: bool = False
    confirmed_at: float = math.inf

    @property
    def is_confirmed(self):
        return self.confirmed_at < math.inf


@dataclass
class Delivery:
    message: str
    queue: str
    node: str
    at: float
    is_redelivered: bool = False
    is_exactly_once: bool = False
    # When the broker said that it had stored the acknowledgement. Only STOMP says so.
    settled_at: float = math.inf


@dataclass
class Cut:
    """Throughout this time, the node could not exchange packets with any other."""

    node: str
    since: float
    until: float = math.inf


@dataclass
class Demand:
    """In this time, each publisher must have a new message confirmed, and each queue deliver."""

    occasion: str
    publishers: set[str]
    queues: set[str]
    since: float
    until: float = math.inf


@dataclass
class History:
    # These two are in the order of their times.
    attempts: list[Attempt] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)
    # How many messages have entered each queue, by the broker's ledger in the end.
    entered: dict[str, int] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def record_attempt(self, **facts):
        with self._lock:
            self.attempts.append(Attempt(at=time.monotonic(), **facts))
            return self.attempts[-1]

    def record_delivery(self, **facts):
        with self._lock:
            self.deliveries.append(Delivery(at=time.monotonic(), **facts))
            return self.deliveries[-1]

    def write(self, path):
        events = [*self.demands, *self.cuts, *self.attempts, *self.deliveries]
        path.write_text("".join(f"{event}\n" for event in events))
