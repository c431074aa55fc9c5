"""OpenWire, by ActiveMQ's Java client."""

import contextlib
import functools
import re
import time
from datetime import datetime
from decimal import Decimal

from support import openwire
from support.bridge import jms
from support.bridge.java import JavaError
from support.bridge.values import Long
from support.protocols.base import Below, Client, Delivery, Queue, Topic, optional, present

TEXT_PROPERTIES = {
    "content_type": "content-type",
    "content_encoding": "content-encoding",
    "app_id": "JMSXAppID",
    "user_id": "JMSXUserID",
}
# The client has many exceptions for a lost connection, and then closes its sessions by itself.
LOST = re.compile(r"IOException|EOFException|java\.net\.|ConnectionFailed|is closed")


class OpenWire(Client):
    separator = "."
    # On the wire, a send with a callback is a synchronous one that does not hold up the next.
    confirmations = ("callback", "commit", "failover")
    atomic_confirmations = ("commit",)
    private_replies = ("temporary-queue", "temporary-topic")
    has_typed_headers = True
    missing_header_types = (Decimal, datetime)
    stamps_messages = True
    default_priority = 4
    keeps_expired_messages = True

    def __init__(self, broker):
        super().__init__()
        self._url, self._failover_url = jms.url_of(broker), jms.failover_url_of(broker)
        self._stack = contextlib.ExitStack()
        self._sent_count = 0
        # By the id of a command, how many messages have been sent when it is answered.
        self._counts = {}

    @functools.cached_property
    def jms(self):
        """Connects at its first use, when the confirmation has chosen the URL."""
        # Only a message that is not copied shows its command's id.
        return self._stack.enter_context(
            jms.Jms(self._url, "guest", "guest", copyMessageOnSend=False)
        )

    def publish(self, destination, messages, confirmation="callback"):
        if confirmation == "failover":
            self._url = self._failover_url
        with _connected():
            target = self.jms.destination(_address_of(destination))
            if confirmation == "commit":
                self._commit(target, messages)
                yield from messages
            else:
                numbers = [self._send_with_callback(target, message) for message in messages]
                for message, number in zip(messages, numbers, strict=True):
                    self._await_callback(number)
                    yield message

    def subscribe(self, source, *, acknowledging=False):
        mode = jms.INDIVIDUAL_ACKNOWLEDGE if acknowledging else jms.AUTO_ACKNOWLEDGE
        self.jms.listen(_address_of(source), mode)

    def acknowledge(self, delivery):
        with _connected():
            delivery.handle.acknowledge()

    def reply_address(self, destination):
        return _address_of(destination)

    def open_private_replies(self, way):
        session = self.jms.session
        create = (
            session.createTemporaryQueue
            if way == "temporary-queue"
            else session.createTemporaryTopic
        )
        address = create().toString()
        self.subscribe(address)
        return address

    def close(self):
        self._stack.close()

    def confirms_in(self, stream):
        """A response has only its command's id, which means nothing on a consumer's connection."""
        frames = list(openwire.frames_in(stream)) if stream[5:13] == openwire.MAGIC else []
        if all(code != openwire.MESSAGE_DISPATCH for _, code, _ in frames):
            for offset, code, rest in frames:
                command = int.from_bytes(rest[-4:])
                if code == openwire.RESPONSE and command in self._counts:
                    yield offset, self._counts[command]

    def _poll(self, seconds):
        with _connected():
            self.jms.poll(seconds)
        while self.jms.received:
            self._arrived.append(_delivery_of(self.jms.received.popleft()))

    @functools.cached_property
    def _transacted(self):
        session = self.jms.new_session(jms.TRANSACTED)
        return session, session.createProducer(None)

    def _commit(self, target, messages):
        session, producer = self._transacted
        commands = [self._send(producer, target, message) for message in messages]
        self._counts[commands[-1] + 1] = self._sent_count
        session.commit()

    def _send_with_callback(self, target, message):
        callback = self.jms.inbox.callback(self._sent_count + 1)
        command = self._send(self.jms.producer, target, message, callback)
        self._counts[command] = self._sent_count
        return self._sent_count

    def _await_callback(self, number):
        self._wait(lambda: number in self.jms.confirmed, f"send {number} is confirmed")

    def _send(self, producer, target, message, *callback):
        """Returns the id of the command."""
        sent = self._jms_message_of(message)
        mode = jms.PERSISTENT if message.persistent else jms.NON_PERSISTENT
        priority = self.default_priority if message.priority is None else message.priority
        lifetime_millis = Long((message.expiry_seconds or 0) * 1000)
        producer.send(target, sent, mode, priority, lifetime_millis, *callback)
        self._sent_count += 1
        message.message_id, message.priority = sent.getJMSMessageID(), priority
        message.timestamp_seconds = sent.getJMSTimestamp() // 1000
        return sent.getCommandId()

    def _jms_message_of(self, message):
        named = {name: getattr(message, field) for field, name in TEXT_PROPERTIES.items()}
        made = self.jms.message(message.body, present(named) | message.headers)
        optional(made.setJMSCorrelationID, message.correlation_id)
        optional(made.setJMSType, message.type)
        optional(made.setJMSReplyTo, optional(self.jms.destination, message.reply_to))
        return made


def _address_of(destination):
    match destination:
        case Queue(name):
            return f"queue://{name}"
        case Below(dotted):
            return f"topic://{dotted}.>"
        case Topic(dotted):
            return f"topic://{dotted}"
    return destination


def _delivery_of(received):
    body, properties = received.body, received.properties
    return Delivery(
        body.encode() if isinstance(body, str) else body,
        persistent=received.delivery_mode == jms.PERSISTENT,
        headers=properties,
        correlation_id=received.correlation_id,
        message_id=received.message_id,
        type=received.type,
        timestamp_seconds=received.timestamp // 1000 or None,
        priority=received.priority,
        expiry_seconds=received.expiration / 1000 - time.time() if received.expiration else None,
        reply_to=received.reply_to,
        topic=received.destination.removeprefix("topic://"),
        redelivered=received.redelivered,
        handle=received.message,
        **{field: properties.get(name) for field, name in TEXT_PROPERTIES.items()},
    )


@contextlib.contextmanager
def _connected():
    try:
        yield
    except JavaError as error:
        if LOST.search(str(error)):
            raise ConnectionError(error) from error
        raise
