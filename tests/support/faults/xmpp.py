"""XMPP clients by hand, which resume their one session on whichever node they draw."""

import collections
import contextlib
import ssl
import time

from support.faults.client import (
    MAX_UNCONFIRMED,
    MESSAGES_EACH_TICK,
    TICK_SECONDS,
    Client,
    Consumer,
    Publisher,
    body_of,
)
from support.faults.network import PASSWORD, USER
from support.xmpp import BIND, DOMAIN, MANAGEMENT, TLS, Stream, headers_of, name_of, xml_of

# Stands for a queue's name. It is the account's own messages, which pass through several queues.
CHAT = "chat"


class XmppClient(Client):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.address = f"{USER}@{DOMAIN}" if self.queue == CHAT else f"{self.queue}@queue.{DOMAIN}"
        self._earlier = None

    def use_one_connection(self):
        with (
            contextlib.suppress(OSError),
            Stream(self.node.xmpp_port, host=self.node.host) as self.stream,
        ):
            self._log_in()
            self.begin(self._resume() if self._earlier else self._enable())
            due = 0
            while not self.should_leave:
                if time.monotonic() >= due:
                    due = time.monotonic() + TICK_SECONDS
                    self.stream.socket.settimeout(self._silence_seconds)
                    self.step()
                self._handle_next()

    def begin(self, handled):
        """The broker has this many of the session's stanzas."""
        raise NotImplementedError

    def step(self):
        pass

    def handle(self, element):
        raise NotImplementedError

    def _log_in(self):
        stream = self.stream
        stream.socket.settimeout(self._silence_seconds)
        _expect(stream.open(), "features")
        stream.send(f"<starttls xmlns='{TLS}'/>")
        _expect(stream.read(), "proceed")
        context = ssl.create_default_context(cafile=self.node.settings["tls_cert"])
        # It trusts the broker's certificate itself.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        stream.socket = context.wrap_socket(stream.socket, server_hostname=DOMAIN)
        _expect(stream.open(), "features")
        _expect(stream.authenticate(USER, PASSWORD), "success")
        _expect(stream.open(), "features")

    def _enable(self):
        self.stream.ask("set", f"<bind xmlns='{BIND}'/>")
        self._earlier = self.stream.enable()
        assert self.stream.token, f"{self.name} may not resume"
        return 0

    def _resume(self):
        answer = self.stream.resume(self._earlier)
        assert answer is None or name_of(answer) != "failed", f"{self.name}: {xml_of(answer)}"
        handled, self._earlier = int(_expect(answer, "resumed").get("h")), self.stream
        return handled

    def _handle_next(self):
        self.stream.socket.settimeout(TICK_SECONDS)
        with contextlib.suppress(TimeoutError):
            element = _expect(self.stream.read(), "a", "message", "presence")
            assert element.get("type") != "error", xml_of(element)
            self.handle(element)


class XmppPublisher(XmppClient, Publisher):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._handled = 0
        self._unconfirmed = collections.deque()

    def begin(self, handled):
        # This node has not been asked before, and may know what the last one could not say.
        self._unconfirmed = collections.deque(self._attempt(it.message) for it in self._unconfirmed)
        self._confirm(handled)
        self._send(self._unconfirmed)

    def step(self):
        count = min(MESSAGES_EACH_TICK, MAX_UNCONFIRMED - len(self._unconfirmed))
        attempts = [self._attempt(self.new_message()) for _ in range(count)]
        self._unconfirmed += attempts
        self._send(attempts)

    def handle(self, element):
        if name_of(element) == "a":
            self._confirm(int(element.get("h")))

    def _attempt(self, message):
        return self.record_attempt(message, is_stored_once=True)

    def _send(self, attempts):
        stanza = f"<message type='chat' to='{self.address}'><body>%s</body></message>"
        stanzas = "".join(stanza % body_of(attempt.message).decode() for attempt in attempts)
        self.stream.send(f"{stanzas}<r xmlns='{MANAGEMENT}'/>")

    def _confirm(self, handled):
        assert handled >= self._handled, f"{self.name}: {self._handled} has become {handled}"
        for _ in range(handled - self._handled):
            self.record_confirm(self._unconfirmed.popleft())
        self._handled = handled


class XmppConsumer(XmppClient, Consumer):
    """Resumption lets a chat message come only once. A job may have gone back meanwhile."""

    def begin(self, handled):
        if not handled:
            self.stream.send(
                "<presence/>" if self.queue == CHAT else f"<presence to='{self.address}'/>"
            )

    def handle(self, element):
        if name_of(element) == "message":
            self.record_delivery(
                element.findtext("{*}body").encode(),
                is_redelivered="redelivered" in headers_of(element),
                is_exactly_once=self.queue == CHAT,
            )


def _expect(element, *names):
    if element is None or name_of(element) not in names:
        raise ConnectionAbortedError
    return element
