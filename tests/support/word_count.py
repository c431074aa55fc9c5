"""A Kafka Streams application, the lines that it is fed, and a check of each of its counts."""

import contextlib
import random
import subprocess
from collections import Counter

from confluent_kafka import TopicPartition

from support.kafka import Consumer, Producer
from support.kafka_java import JVM_PATIENCE_SECONDS, addresses, kafka_command
from support.kafka_wire import Wire, checked
from support.waiting import wait_until

PARTITIONS = 3
CHANGELOG = "wordcount-totals-changelog"
WORDS = [f"word{number}" for number in range(100)]
WORDS_IN_A_LINE = 10
# So much work is always under way, for a fault to fall into.
MAX_WORDS_AHEAD = 1000


class WordCount:
    def __init__(self, brokers, folder, build):
        self.state_dir = folder / "state"
        self._command = kafka_command(
            "wordcount.WordCount",
            addresses(*brokers),
            self.state_dir,
            build=build,
            # RocksDB unpacks its library there, and a killed JVM leaves that behind.
            properties={"java.io.tmpdir": folder},
        )
        self._random = random.Random(1)
        self._process = None
        self.sent, self.counted = Counter(), Counter()
        with Wire(brokers[0]) as wire:
            for topic in ("lines", "counts"):
                checked(wire.create(topic, partitions=PARTITIONS))
        self._producer = Producer(*brokers, enable_idempotence=True)
        self._consumer = Consumer(*brokers, isolation_level="read_committed")
        self._consumer.assign([TopicPartition("counts", it, 0) for it in range(PARTITIONS)])

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.closing(self._consumer), contextlib.closing(self._producer):
            self.kill()

    def start(self):
        self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE)

    def stop(self):
        self._process.stdin.close()
        assert self._process.wait(JVM_PATIENCE_SECONDS) == 0

    def kill(self):
        with self._process:
            self._process.kill()

    def work(self):
        """Feeds it until it has counted words that are not sent yet, and leaves it busy."""
        goal = self.sent.total() + self._random.randrange(MAX_WORDS_AHEAD, 2 * MAX_WORDS_AHEAD)

        def has_reached_it():
            if self.sent.total() - self.counted.total() < MAX_WORDS_AHEAD:
                self._send_line()
            return self.counted.total() >= goal

        self._read_until(has_reached_it)

    def finish(self):
        """Waits for the rest. A word that is counted twice shows before a later one comes out."""
        self._read_until(lambda: self.counted.total() >= self.sent.total())
        for partition in range(PARTITIONS):
            self._send_line(WORDS, partition)
        self._read_until(lambda: self.counted.total() >= self.sent.total())

    def _send_line(self, words=None, partition=None):
        words = words or self._random.choices(WORDS, k=WORDS_IN_A_LINE)
        partition = self._random.randrange(PARTITIONS) if partition is None else partition
        self.sent.update(words)
        self._producer.produce("lines", " ".join(words), partition=partition)

    def _read_until(self, condition):
        def step():
            assert self._process.poll() is None, "the application has given up"
            self._producer.poll(0)
            for message in self._consumer.consume(1000, 0):
                assert not message.error(), message.error()
                word = message.key().decode()
                self.counted[word] += 1
                assert int(message.value()) == self.counted[word] <= self.sent[word], word
            return condition()

        def progress():
            return f"more are counted than {self.counted.total()} of {self.sent.total()} words"

        wait_until(step, progress, seconds=JVM_PATIENCE_SECONDS)
