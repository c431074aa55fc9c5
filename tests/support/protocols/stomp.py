"""STOMP 1.2, by stomp.py."""

import contextlib
import itertools
import queue
import re
import socket
import time

import stomp
from stomp.exception import NotConnectedException

from support.broker import LOOPBACK
from support.protocols.base import Below, Client, Delivery, Queue, Topic, optional, present

TEXT_HEADERS = {
    "content_type": "content-type",
    "content_encoding": "content-encoding",
    "correlation_id": "correlation-id",
    "message_id": "amqp-message-id",
    "type": "type",
    "app_id": "app-id",
    "user_id": "user-id",
    "reply_to": "reply-to",
}


class Stomp(Client):
    separator = "."
    confirmations = ("receipt", "commit")
    atomic_confirmations = ("commit",)
    private_replies = ("temp-queue", "subscribed-temp-queue")

    def __init__(self, broker):
        super().__init__()
        self._receipts = set()
        self._sent_count = 0
        self._subscription_ids = itertools.count(1)
        self._listener = _Listener()
        self._stomp = stomp.Connection12([(LOOPBACK, broker.stomp_port)], auto_decode=False)
        self._stomp.set_listener("frames", self._listener)
        self._stomp.connect("guest", "guest", wait=True)
        self._stomp.transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def publish(self, destination, messages, confirmation="receipt"):
        """A receipt's id says how many messages have been sent up to it."""
        before, self._sent_count = self._sent_count, self._sent_count + len(messages)
        receipts = [f"sent-{before + number + 1}" for number in range(len(messages))]
        with _connected():
            if confirmation == "commit":
                transaction = self._stomp.begin()
                for message in messages:
                    self._send(destination, message, transaction=transaction)
                self._stomp.commit(transaction, receipt=receipts[-1])
                receipts = [receipts[-1]] * len(messages)
            else:
                for message, receipt in zip(messages, receipts, strict=True):
                    self._send(destination, message, receipt=receipt)
        for message, receipt in zip(messages, receipts, strict=True):
            self._await_receipt(receipt)
            yield message

    def subscribe(self, source, *, acknowledging=False):
        name = f"subscription-{next(self._subscription_ids)}"
        ack = "client-individual" if acknowledging else "auto"
        self._stomp.subscribe(_destination_of(source), name, ack, receipt=name)
        self._await_receipt(name)

    def acknowledge(self, delivery):
        with _connected():
            self._stomp.ack(delivery.handle)

    def reply_address(self, destination):
        return _destination_of(destination)

    def open_private_replies(self, way):
        address = "/temp-queue/answers"
        if way == "subscribed-temp-queue":
            self.subscribe(address)
        return address

    def close(self):
        with contextlib.suppress(ConnectionError), _connected():
            self._stomp.disconnect(receipt="goodbye")

    @staticmethod
    def confirms_in(stream):
        for receipt in re.finditer(rb"RECEIPT\nreceipt-id:sent-(\d+)\n", stream):
            yield receipt.start(), int(receipt[1])

    def _poll(self, seconds):
        with contextlib.suppress(queue.Empty):
            frame = self._listener.frames.get(timeout=seconds)
            if frame is None:
                raise ConnectionError("the broker closed the socket")
            assert frame.cmd != "ERROR", frame.headers
            if frame.cmd == "RECEIPT":
                self._receipts.add(frame.headers["receipt-id"])
            else:
                self._arrived.append(_delivery_of(frame))

    def _send(self, destination, message, **more):
        self._stomp.send(
            _destination_of(destination), message.body, headers=_headers_of(message), **more
        )

    def _await_receipt(self, receipt):
        self._wait(lambda: receipt in self._receipts, f"the receipt {receipt} arrives")


class _Listener(stomp.ConnectionListener):
    """Hands frames from stomp.py's thread to the test's. None is the end."""

    def __init__(self):
        self.frames = queue.SimpleQueue()
        self.on_message = self.on_receipt = self.on_error = self.frames.put

    def on_disconnected(self):
        self.frames.put(None)


def _destination_of(destination):
    match destination:
        case Queue(name):
            return f"/queue/{name}"
        case Below(dotted):
            return f"/topic/{dotted}.>"
        case Topic(dotted):
            return f"/topic/{dotted}"
    return destination


def _headers_of(message):
    named = {name: getattr(message, field) for field, name in TEXT_HEADERS.items()} | {
        # stomp.py leaves it out for an empty body, which would mark that as text.
        "content-length": len(message.body),
        "persistent": None if message.persistent else "false",
        "priority": message.priority,
        "timestamp": optional(lambda seconds: seconds * 1000, message.timestamp_seconds),
        "expiration": optional(lambda seconds: seconds * 1000, message.expiry_seconds),
    }
    return present(named) | message.headers


def _delivery_of(frame):
    headers = frame.headers
    return Delivery(
        frame.body,
        persistent=headers.get("persistent") != "false",
        headers=headers,
        priority=optional(int, headers.get("priority")),
        timestamp_seconds=optional(lambda millis: int(millis) / 1000, headers.get("timestamp")),
        expiry_seconds=_expiry_seconds(headers),
        topic=headers["destination"].removeprefix("/topic/"),
        redelivered=headers.get("redelivered") == "true",
        handle=headers.get("ack"),
        **{field: headers.get(name) for field, name in TEXT_HEADERS.items()},
    )


def _expiry_seconds(headers):
    if "expiration" in headers:
        return int(headers["expiration"]) / 1000
    return optional(lambda millis: int(millis) / 1000 - time.time(), headers.get("expires"))


@contextlib.contextmanager
def _connected():
    """stomp.py's thread closes and then forgets a lost socket, even while another is sending."""
    try:
        yield
    except (NotConnectedException, OSError) as error:
        raise ConnectionError(error) from error
