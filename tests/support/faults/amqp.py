"""Publishers and a consumer, by pika."""

import pika
from pika.exceptions import StreamLostError
from pika.spec import Basic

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

ROLLBACK_SHARE = 0.1


class AmqpClient(Client):
    """pika's blocking connection would have only one message unconfirmed, and never give up."""

    def use_one_connection(self):
        self.channel = None
        parameters = pika.ConnectionParameters(
            self.node.host,
            self.node.amqp_port,
            credentials=pika.PlainCredentials(USER, PASSWORD),
            stack_timeout=CONNECT_SECONDS,
            socket_timeout=CONNECT_SECONDS / 2,
        )
        self._connection = pika.SelectConnection(
            parameters,
            on_open_callback=self._on_open,
            on_open_error_callback=self._on_end,
            on_close_callback=self._on_end,
        )
        self._connection.ioloop.start()
        self._connection.ioloop.close()

    def begin(self, channel):
        """Sets `self.channel` once `step` can use it."""
        raise NotImplementedError

    def step(self):
        pass

    def _on_open(self, connection):
        connection.channel(on_open_callback=self.begin)
        self._tick()

    def _on_end(self, connection, _reason):
        connection.ioloop.stop()

    def _tick(self):
        if self._connection.is_closed:
            return
        if self.should_leave:
            # `close` would wait for an answer from a node that may be frozen.
            self._connection._terminate_stream(StreamLostError("the client has given up"))
            return
        if self.channel and self.channel.is_open:
            self.step()
        self._connection.ioloop.call_later(TICK_SECONDS, self._tick)


class AmqpPublisher(AmqpClient, Publisher):
    """It forgets what a lost connection has left unconfirmed."""

    def begin(self, channel):
        self._unconfirmed, self._sent_count = {}, 0
        channel.confirm_delivery(self._on_confirm)
        self.channel = channel

    def step(self):
        for _ in range(min(MESSAGES_EACH_TICK, MAX_UNCONFIRMED - len(self._unconfirmed))):
            self.publish(self.new_message())

    def publish(self, message, headers=None, **facts):
        self._sent_count += 1
        self._unconfirmed[self._sent_count] = self.record_attempt(message, **facts)
        properties = pika.BasicProperties(delivery_mode=2, headers=headers)
        self.channel.basic_publish("", self.queue, body_of(message), properties)

    def _on_confirm(self, frame):
        last, is_multiple = frame.method.delivery_tag, frame.method.multiple
        for tag in [tag for tag in self._unconfirmed if tag <= last] if is_multiple else [last]:
            attempt = self._unconfirmed.pop(tag)
            if isinstance(frame.method, Basic.Ack):
                self.record_confirm(attempt)


class ResendingPublisher(AmqpPublisher):
    """It sends again, under the same duplicate ids, what a lost connection has left unconfirmed."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._unconfirmed = {}

    def begin(self, channel):
        left_over = list(self._unconfirmed.values())
        super().begin(channel)
        for attempt in left_over:
            self.publish(attempt.message)

    def publish(self, message):
        super().publish(message, {"x-dedup-id": message}, is_stored_once=True)


class TransactingPublisher(AmqpClient, Publisher):
    """Each transaction has two messages for each of its queues."""

    def __init__(self, name, queues, *arguments):
        super().__init__(name, None, *arguments)
        self._queues = queues

    def begin(self, channel):
        self._is_waiting = False
        channel.tx_select(lambda _frame: setattr(self, "channel", channel))

    def step(self):
        if self._is_waiting:
            return
        self._is_waiting = True
        transaction = self.new_message()
        queues = {f"{transaction}.{n}": queue for n, queue in enumerate(self._queues * 2)}
        for message, queue in queues.items():
            properties = pika.BasicProperties(delivery_mode=2)
            self.channel.basic_publish("", queue, body_of(message), properties)
        if self.random.random() < ROLLBACK_SHARE:
            # These are not recorded, so any that arrives is one that nobody has sent.
            self.channel.tx_rollback(lambda _frame: self._on_answer([]))
            return
        attempts = [
            self.record_attempt(message, queue=queue, transaction=transaction)
            for message, queue in queues.items()
        ]
        self.channel.tx_commit(lambda _frame: self._on_answer(attempts))

    def _on_answer(self, attempts):
        self._is_waiting = False
        for attempt in attempts:
            self.record_confirm(attempt)


class AmqpConsumer(AmqpClient, Consumer):
    def begin(self, channel):
        channel.basic_qos(prefetch_count=PREFETCH)
        channel.basic_consume(self.queue, self._on_message)

    def _on_message(self, channel, method, _properties, body):
        self.record_delivery(body, is_redelivered=method.redelivered)
        if channel.is_open:
            channel.basic_ack(method.delivery_tag)
