"""kcat, which has the system's librdkafka."""

import json

import pytest

from support.api import Api
from support.client import unique
from support.kafka_java import addresses
from support.kafka_wire import CODECS, Record, Wire, batches_in, now_millis
from support.programs import output_of
from support.waiting import PATIENCE_SECONDS

TO_THE_END = ["-e", "-q", "-X", "fetch.wait.max.ms=10"]
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


@pytest.fixture
def start(spawn, shared_broker):
    return lambda *arguments: spawn("kcat", "-b", addresses(shared_broker), *arguments)


@pytest.fixture
def kcat(start):
    return lambda *arguments, stdin="": output_of(start(*arguments), stdin.encode()).decode()


@pytest.fixture
def wire(shared_broker):
    with Wire(shared_broker) as wire:
        yield wire


@pytest.fixture
def topic(wire):
    return wire.new_topic()


@pytest.fixture(scope="module")
def user(shared_broker):
    api = Api(shared_broker)
    api.put("users", "alice", password="secret", tags="")
    api.put("permissions", "/", "alice", configure=".*", write=".*", read=".*")
    return "alice"


def login(mechanism, user, password):
    settings = {"mechanism": mechanism, "username": user, "password": password}
    return ["-Xsecurity.protocol=SASL_PLAINTEXT", *(f"-Xsasl.{k}={v}" for k, v in settings.items())]


def test_keys_headers_and_nulls_come_back_from_a_topic_made_on_first_use(kcat):
    topic = unique("topic")

    kcat("-P", "-t", topic, "-K:", "-Z", "-H", "colour=red", stdin="a:one\nb:\n")

    printed = kcat("-C", "-t", topic, "-Z", "-f", r"%o %k %s %h\n", *TO_THE_END)
    assert printed == "0 a one colour=red\n1 b NULL colour=red\n"


@pytest.mark.parametrize("codec", CODECS)
def test_batch_keeps_its_compression(kcat, wire, topic, codec):
    lines = "".join(f"{number} {'x' * 500}\n" for number in range(20))

    kcat("-P", "-t", topic, "-z", codec, stdin=lines)

    assert kcat("-C", "-t", topic, "-X", "check.crcs=true", *TO_THE_END) == lines
    assert {it.compression_type for it in batches_in(wire.fetch(topic))} == {CODECS.index(codec)}


def test_reading_begins_at_an_offset_a_distance_from_the_end_or_a_time(kcat, wire, topic):
    now = now_millis()
    wire.append(topic, *(Record(b"%d" % number, timestamp=now + number) for number in range(5)))

    def read_from(place):
        return kcat("-C", "-t", topic, "-o", place, *TO_THE_END).split()

    assert read_from(3) == ["3", "4"]
    assert read_from(-1) == ["4"]
    assert read_from(f"s@{now + 2}") == ["2", "3", "4"]
    assert read_from("end") == []
    assert kcat("-Q", "-t", f"{topic}:0:{now + 2}") == f"{topic} [0] offset 2\n"


def test_group_goes_on_where_it_has_stopped(kcat, wire, topic):
    as_member = ["-G", unique("group"), "-X", "auto.offset.reset=earliest", *TO_THE_END, topic]
    wire.append(topic, b"a", b"b")
    assert kcat(*as_member) == "a\nb\n"

    wire.append(topic, b"c")

    assert kcat(*as_member) == "c\n"


def test_transaction_is_committed_when_the_input_ends(start, wire, topic):
    producer = start("-P", "-t", topic, "-X", f"transactional.id={topic}")

    _, said = producer.communicate(b"a\nb\n", timeout=PATIENCE_SECONDS)

    assert producer.returncode == 0, said
    assert wire.values(topic, committed=True) == [b"a", b"b"]


def test_metadata_names_the_broker_and_the_partitions(kcat, wire, shared_broker):
    topic = wire.new_topic(partitions=2)

    metadata = json.loads(kcat("-L", "-J"))

    assert metadata["brokers"] == [{"id": 0, "name": addresses(shared_broker)}]
    place = {"leader": 0, "replicas": [{"id": 0}], "isrs": [{"id": 0}]}
    partitions = [{"partition": number, **place} for number in range(2)]
    assert {"topic": topic, "partitions": partitions} in metadata["topics"]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_right_password_lets_it_in(kcat, wire, topic, user, mechanism):
    kcat("-P", "-t", topic, *login(mechanism, user, "secret"), stdin="hello\n")

    assert wire.values(topic) == [b"hello"]


@pytest.mark.parametrize("mechanism", MECHANISMS[:2])
def test_wrong_password_is_reported_as_such(start, user, mechanism):
    client = start("-L", "-m", PATIENCE_SECONDS, *login(mechanism, user, "a guess"))

    assert b"SASL authentication error" in client.stderr.readline()
