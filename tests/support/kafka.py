"""Short words for confluent-kafka."""

import contextlib

import confluent_kafka

from support.client import unique
from support.waiting import PATIENCE_SECONDS, wait_until


def client_settings(*brokers, on_error=lambda _: None, **settings):
    """For confluent-kafka, with `_` for `.`. It tries again at once, so that no test waits."""
    quick = {
        "bootstrap_servers": ",".join(f"{it.host}:{it.kafka_port}" for it in brokers),
        "reconnect_backoff_ms": 10,
        "reconnect_backoff_max_ms": 100,
        "retry_backoff_ms": 10,
        "retry_backoff_max_ms": 100,
        "socket_nagle_disable": True,
    }
    dotted = {name.replace("_", "."): value for name, value in (quick | settings).items()}
    return dotted | {"log_level": 0, "error_cb": on_error}


class Producer(confluent_kafka.Producer):
    def __init__(self, *brokers, **settings):
        super().__init__(client_settings(*brokers, **settings))

    def send(self, topic, *values, **options):
        """Returns once all are acknowledged."""
        failures = []
        for value in values:
            self.produce(topic, value, on_delivery=lambda it, _: failures.append(it), **options)
        self.flush(PATIENCE_SECONDS)
        if failure := next(filter(None, failures), None):
            raise confluent_kafka.KafkaException(failure)
        assert len(failures) == len(values), "some are not acknowledged"

    def close(self):
        """Sends nothing more, and does not mind having been fenced."""
        with contextlib.suppress(confluent_kafka.KafkaException):
            self.purge()
        with contextlib.suppress(confluent_kafka.KafkaException):
            super().close()


class Consumer(confluent_kafka.Consumer):
    def __init__(self, *brokers, **settings):
        usual = {
            "group_id": unique("group"),
            "auto_offset_reset": "earliest",
            "enable_auto_commit": False,
            "heartbeat_interval_ms": 100,
            "fetch_error_backoff_ms": 10,
        }
        super().__init__(client_settings(*brokers, **usual | settings))

    def read(self, topic, partition=0):
        """Without joining its group."""
        self.assign([confluent_kafka.TopicPartition(topic, partition, 0)])
        return self

    def take(self, count):
        taken = []

        def has_all():
            if (message := self.poll(0.05)) is not None:
                assert not message.error(), message.error()
                taken.append(message)
            return len(taken) == count

        wait_until(has_all, lambda: f"{count} records arrive, not {len(taken)}", pause=lambda _: 0)
        return taken

    def values(self, count):
        return [message.value() for message in self.take(count)]
