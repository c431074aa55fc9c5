"""Kafka's producers, request by request, so that each stays with the node that it has drawn."""

import contextlib
import socket
import time

from support.faults.client import (
    CONNECT_SECONDS,
    MESSAGES_EACH_TICK,
    TICK_SECONDS,
    Publisher,
    body_of,
)
from support.faults.network import PASSWORD, USER
from support.kafka_wire import Wire, checked

RETENTION = {"retention.ms": 60_000, "segment.ms": 15_000}


class KafkaPublisher(Publisher):
    """Its topic leads to its queue. It sends a batch again until that is acknowledged."""

    transactional_id = None

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._writer = None
        self._sequence = 0
        self._unconfirmed = []

    def use_one_connection(self):
        address = (self.node.host, self.node.kafka_port)
        with (
            contextlib.suppress(OSError),
            Wire(socket.create_connection(address, CONNECT_SECONDS)) as wire,
        ):
            checked(wire.log_in(USER, PASSWORD))
            if not self._writer:
                route = {"waybill.exchange": "", "waybill.routing.key": self.queue}
                wire.create(self.name, route | RETENTION)
                self._writer = wire.new_writer(self.transactional_id)
            while not self.should_leave:
                wire.socket.settimeout(self._silence_seconds)
                self._send_next(wire)
                time.sleep(TICK_SECONDS)

    def store(self, wire, bodies):
        wire.append(self.name, *bodies, writer=self._writer, sequence=self._sequence)
        self._sequence += len(bodies)

    def _send_next(self, wire):
        batch = self._unconfirmed or [self.new_message() for _ in range(MESSAGES_EACH_TICK)]
        self._unconfirmed = batch
        facts = {"is_stored_once": True, "transaction": batch[0]}
        attempts = [self.record_attempt(message, **facts) for message in batch]
        self.store(wire, [body_of(message) for message in batch])
        self._unconfirmed = []
        for attempt in attempts:
            self.record_confirm(attempt)


class KafkaTransactor(KafkaPublisher):
    """Each batch is a transaction, which it goes on with after a fault."""

    transactional_id = "transactor"

    def store(self, wire, bodies):
        if not self._sequence:
            super().store(wire, bodies)
        self._writer, self._sequence = wire.conclude(self._writer, commit=True), 0
