"""A publisher and a consumer that ask for receipts, by stomp.py."""

import contextlib
import itertools
import queue
import socket
import time

import stomp
from stomp.exception import StompException

from support.faults.client import (
    CONNECT_SECONDS,
    MAX_UNCONFIRMED,
    MESSAGES_EACH_TICK,
    PREFETCH,
    TICK_SECONDS,
    Client,
    Consumer,
    Publisher,
    body_of,
)
from support.faults.network import PASSWORD, USER


class StompClient(Client):
    def use_one_connection(self):
        self.stomp = stomp.Connection12(
            [(self.node.host, self.node.stomp_port)],
            reconnect_attempts_max=1,
            timeout=CONNECT_SECONDS,
            auto_decode=False,
            vhost="/",
        )
        # What each receipt is for, by its id.
        self.awaited = {}
        self._receipt_ids = map(str, itertools.count())
        listener = _Listener()
        self.stomp.set_listener("frames", listener)
        with contextlib.suppress(StompException, OSError):
            self.stomp.connect(USER, PASSWORD)
            self._handle(listener.frames)
        # `disconnect` would wait for an answer from a node that may be frozen.
        if connection := self.stomp.transport.socket:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def receipt_for(self, event):
        receipt_id = next(self._receipt_ids)
        self.awaited[receipt_id] = event
        return receipt_id

    def begin(self):
        pass

    def step(self):
        pass

    def on_receipt(self, event):
        raise NotImplementedError

    def on_message(self, frame):
        raise NotImplementedError

    def _handle(self, frames):
        due = None
        while not self.should_leave:
            with contextlib.suppress(queue.Empty):
                match (frame := frames.get(timeout=TICK_SECONDS)) and frame.cmd:
                    case "CONNECTED":
                        due = time.monotonic()
                        self.begin()
                    case "RECEIPT":
                        self.on_receipt(self.awaited.pop(frame.headers["receipt-id"]))
                    case "MESSAGE":
                        self.on_message(frame)
                    case _:
                        return
            if due and time.monotonic() >= due:
                due = time.monotonic() + TICK_SECONDS
                self.step()


class StompPublisher(StompClient, Publisher):
    def step(self):
        for _ in range(min(MESSAGES_EACH_TICK, MAX_UNCONFIRMED - len(self.awaited))):
            message = self.new_message()
            receipt = self.receipt_for(self.record_attempt(message))
            self.stomp.send(f"/amq/queue/{self.queue}", body_of(message), receipt=receipt)

    def on_receipt(self, event):
        self.record_confirm(event)


class StompConsumer(StompClient, Consumer):
    def begin(self):
        headers = {"prefetch-count": PREFETCH}
        self.stomp.subscribe(f"/amq/queue/{self.queue}", "only", "client-individual", headers)

    def on_message(self, frame):
        is_redelivered = frame.headers.get("redelivered") == "true"
        delivery = self.record_delivery(frame.body, is_redelivered=is_redelivered)
        self.stomp.ack(frame.headers["ack"], receipt=self.receipt_for(delivery))

    def on_receipt(self, event):
        event.settled_at = time.monotonic()


class _Listener(stomp.ConnectionListener):
    """Hands frames from stomp.py's thread to the client's. None is the end."""

    def __init__(self):
        self.frames = queue.SimpleQueue()
        self.on_connected = self.on_message = self.on_receipt = self.on_error = self.frames.put

    def on_disconnected(self):
        self.frames.put(None)
