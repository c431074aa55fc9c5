"""A JMS connection, with short words for what most tests do with one."""

import collections
import contextlib
from dataclasses import dataclass

from support.bridge.java import Java, JavaError, JavaObject
from support.bridge.values import Byte
from support.waiting import wait_until

AUTO_ACKNOWLEDGE, INDIVIDUAL_ACKNOWLEDGE, TRANSACTED = 1, 4, 0
NON_PERSISTENT, PERSISTENT = 1, 2
_QUEUE_TYPE = Byte(1)


@dataclass
class Received:
    message: JavaObject
    # The interface, such as "TextMessage".
    kind: str
    body: object
    properties: dict
    destination: str
    reply_to: str | None
    message_id: str
    correlation_id: str | None
    type: str | None
    delivery_mode: int
    priority: int
    timestamp: int
    expiration: int
    redelivered: bool


def url_of(broker):
    return f"tcp://{broker.host}:{broker.openwire_port}"


def failover_url_of(broker):
    """The broker takes its client for one that may resend, but a lost connection stays lost."""
    return f"failover:({url_of(broker)})?maxReconnectAttempts=0"


def plain_factory(java):
    return java.new("org.apache.activemq.ActiveMQConnectionFactory")


def xa_factory(java):
    return java.new("org.apache.activemq.ActiveMQXAConnectionFactory")


class Jms:
    """An address is as the client prints one, such as `queue://orders` or `topic://prices.>`.

    The options are the connection factory's, as in `useCompression=True`.
    """

    def __init__(self, url, user=None, password=None, *, factory=plain_factory, **options):
        self.received = collections.deque()
        self.confirmed = set()
        self._exceptions = []
        with contextlib.ExitStack() as stack:
            self.java = stack.enter_context(contextlib.closing(Java()))
            configured = factory(self.java)
            for name, value in {"brokerURL": url, **options}.items():
                self.java.call(configured, f"set{name[0].upper()}{name[1:]}", value)
            self.connection = configured.createConnection(user, password)
            stack.callback(self._disconnect)
            self.inbox = self.java.new("bridge.Inbox")
            self.connection.setExceptionListener(self.inbox)
            self.connection.start()
            self.session = self.new_session()
            self.producer = self.session.createProducer(None)
            self.close = stack.pop_all().close

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def new_session(self, mode=AUTO_ACKNOWLEDGE):
        return self.connection.createSession(mode == TRANSACTED, mode)

    def destination(self, address):
        destinations = "org.apache.activemq.command.ActiveMQDestination"
        return self.java.call(destinations, "createDestination", address, _QUEUE_TYPE)

    def message(self, body, properties=None):
        """Text, bytes, a map or a stream, by the type of the body."""
        match body:
            case str():
                message = self.session.createTextMessage(body)
            case bytes():
                message = self.session.createBytesMessage()
                message.writeBytes(body)
            case dict():
                message = self.session.createMapMessage()
                for name, value in body.items():
                    message.setObject(name, value)
            case list():
                message = self.session.createStreamMessage()
                for value in body:
                    message.writeObject(value)
        for name, value in (properties or {}).items():
            # JMS has no property of bytes, and ActiveMQ's own method takes one.
            setter = message.setProperty if isinstance(value, bytes) else message.setObjectProperty
            setter(name, value)
        return message

    def send(self, address, message):
        """Takes a message or a body. Returns the message, once the broker has confirmed it."""
        if not isinstance(message, JavaObject):
            message = self.message(message)
        self.producer.send(self.destination(address), message)
        return message

    def listen(self, address, mode=AUTO_ACKNOWLEDGE):
        consumer = self.new_session(mode).createConsumer(self.destination(address))
        consumer.setMessageListener(self.inbox)
        return consumer

    def receive(self):
        wait_until(lambda: self.received, "a message arrives", pause=self.poll)
        return self.received.popleft()

    def poll(self, seconds):
        """Raises the first exception that was reported, after all that came before it is seen."""
        if self._exceptions:
            raise JavaError(*self._exceptions[0])
        self._take_events(seconds)

    def expect_exception(self, phrase):
        """The client reports a broker's last words and the end of its socket in either order."""
        wait_until(
            lambda: phrase in str(self._exceptions),
            lambda: f"{phrase!r} is among {self._exceptions}",
            pause=self._take_events,
        )

    def _take_events(self, seconds):
        for kind, value in self.inbox.take(int(seconds * 1000)):
            match kind:
                case "message":
                    self.received.append(Received(**value))
                case "confirmed":
                    self.confirmed.add(value)
                case "exception":
                    self._exceptions.append(value)

    def _disconnect(self):
        # It throws if the connection is lost, and frees its threads all the same.
        with contextlib.suppress(JavaError):
            self.connection.close()
