"""A publisher and a consumer, by ActiveMQ's Java client."""

import contextlib

from support.bridge import jms
from support.bridge.java import JavaError
from support.faults.client import (
    CONNECT_SECONDS,
    MESSAGES_EACH_TICK,
    TICK_SECONDS,
    Client,
    Consumer,
    Publisher,
    body_of,
)
from support.faults.network import PASSWORD, USER


class OpenWireClient(Client):
    def use_one_connection(self):
        # Each call blocks, so a node that is frozen has to be given up by the client itself.
        millis = 1000 * CONNECT_SECONDS
        limits = {"connectResponseTimeout": millis, "sendTimeout": 3 * millis, "closeTimeout": 100}
        with (
            contextlib.suppress(JavaError, OSError),
            jms.Jms(jms.url_of(self.node), USER, PASSWORD, **limits) as self.jms,
        ):
            self.begin()
            while not self.should_leave:
                self.step()

    def begin(self):
        raise NotImplementedError

    def step(self):
        raise NotImplementedError


class OpenWirePublisher(OpenWireClient, Publisher):
    def begin(self):
        self._target = self.jms.destination(f"queue://{self.queue}")

    def step(self):
        for _ in range(MESSAGES_EACH_TICK):
            message = self.new_message()
            made, attempt = self.jms.message(body_of(message)), self.record_attempt(message)
            self.jms.producer.send(self._target, made)
            self.record_confirm(attempt)
        self.stopping.wait(TICK_SECONDS)


class OpenWireConsumer(OpenWireClient, Consumer):
    def begin(self):
        self.jms.listen(f"queue://{self.queue}", jms.INDIVIDUAL_ACKNOWLEDGE)

    def step(self):
        self.jms.poll(TICK_SECONDS)
        while self.jms.received:
            received = self.jms.received.popleft()
            self.record_delivery(received.body, is_redelivered=received.redelivered)
            received.message.acknowledge()
