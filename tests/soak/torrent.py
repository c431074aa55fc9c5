"""A hot queue, and a slow one whose messages lie scattered among the hot one's on disk.

The hot one is bound to a topic of its name. This runs in a process of its own, as it would starve
the other clients' threads.
"""

import contextlib
import math
import multiprocessing
import random
import time
import traceback
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from pika.spec import Basic

from support import KIB
from support.faults.network import PASSWORD, USER
from support.features import encoded_properties
from support.raw import RawClient

HOT, SLOW = "hot", "slow"
BODY_BYTES = 2 * KIB
TICK_SECONDS = 0.1
# The first of them goes to the slow queue, and the others to the hot one.
MESSAGES_EACH_TICK = 250
PER_SECOND = MESSAGES_EACH_TICK / TICK_SECONDS
SLOW_LAG_SECONDS = 240
STALL_SECONDS = 5
PERSISTENT = encoded_properties(delivery_mode=2)


class Torrent:
    def __init__(self, nodes, seed):
        urls = [f"amqp://{USER}:{PASSWORD}@{it.host}:{it.amqp_port}/%2F" for it in nodes]
        context = multiprocessing.get_context("spawn")
        self._ending, self._results = context.Event(), context.Queue()
        arguments = (urls, seed, self._ending, self._results)
        self._process = context.Process(target=_run, args=arguments, daemon=True)

    def __enter__(self):
        self._process.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    def check(self):
        assert self._results.empty(), self._results.get()
        assert self._process.is_alive()

    def drain(self):
        """Returns how many messages have been confirmed, and those of them that never came."""
        self._ending.set()
        result = self._results.get(timeout=180)
        assert not isinstance(result, str), result
        return result


def _run(urls, seed, ending, results):
    """Its consumers go on until the process is killed."""
    clients = _Clients(urls, seed, ending)
    pool = ThreadPoolExecutor(4)
    publishing = pool.submit(clients.keep_up, clients.publish, ending.is_set)
    others = [clients.consume_hot, clients.consume_slow, clients.stall]
    runs = [publishing, *(pool.submit(clients.keep_up, it, lambda: False) for it in others)]
    deadline = math.inf
    while (not publishing.done() or clients.lost()) and time.monotonic() < deadline:
        for ended in wait(runs, 1, FIRST_EXCEPTION).done:
            if error := ended.exception():
                results.put("".join(traceback.format_exception(error)))
                return
        if ending.is_set():
            deadline = min(deadline, time.monotonic() + 120)
    results.put((clients.confirmed.count(1), clients.lost()[:20]))


class _Clients:
    def __init__(self, urls, seed, ending):
        self._urls, self._random, self._ending = urls, random.Random(seed), ending
        # A byte for each number.
        self.confirmed, self._delivered = bytearray(), bytearray()
        self._sent_at = {}

    def keep_up(self, work, is_done):
        while not is_done():
            with (
                contextlib.suppress(OSError, _Closed),
                _Client(self._random.choice(self._urls)) as it,
            ):
                it.socket.settimeout(STALL_SECONDS)
                work(it.log_in())
            time.sleep(TICK_SECONDS)

    def lost(self):
        pairs = zip(self.confirmed, self._delivered, strict=False)
        return [number for number, (is_confirmed, came) in enumerate(pairs) if is_confirmed > came]

    def publish(self, client):
        client.select_confirms()
        due = time.monotonic()
        while not self._ending.is_set():
            first = len(self.confirmed)
            for flags in (self._delivered, self.confirmed):
                flags.extend(bytes(MESSAGES_EACH_TICK))
            numbers = range(first, first + MESSAGES_EACH_TICK)
            slow, *hot = (number.to_bytes(8).ljust(BODY_BYTES) for number in numbers)
            self._sent_at[first] = time.monotonic()
            client.publish(SLOW, slow, properties=PERSISTENT)
            client.publish(HOT, *hot, exchange="amq.topic", properties=PERSISTENT)
            client.await_confirms(MESSAGES_EACH_TICK)
            self.confirmed[first:] = b"\1" * MESSAGES_EACH_TICK
            due = max(due + TICK_SECONDS, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))

    def consume_hot(self, client):
        client.consume(HOT, prefetch=1000)
        while True:
            self._settle(client, *client.read_delivery())

    def consume_slow(self, client):
        client.consume(SLOW, prefetch=10)
        while True:
            deliver, body = client.read_delivery()
            due = self._sent_at[int.from_bytes(body[:8])] + SLOW_LAG_SECONDS
            self._ending.wait(due - time.monotonic())
            self._settle(client, deliver, body)

    def stall(self, client):
        """It asks for all that the hot queue has, reads none of it, and hangs up."""
        if not self._ending.wait(3 * STALL_SECONDS):
            client.consume(HOT)
            self._ending.wait(STALL_SECONDS)

    def _settle(self, client, deliver, body):
        self._delivered[int.from_bytes(body[:8])] = 1
        client.send(Basic.Ack(deliver.delivery_tag))


class _Closed(Exception):
    pass


class _Client(RawClient):
    """Any answer but the expected one is the end of its connection."""

    _confirmed_count = 0

    def expect(self, method_type):
        if not isinstance(method := self.read_method(), method_type):
            raise _Closed(method)
        return method

    def await_confirms(self, count):
        """Confirms come in order."""
        self._confirmed_count += count
        while self.expect(Basic.Ack).delivery_tag < self._confirmed_count:
            pass
