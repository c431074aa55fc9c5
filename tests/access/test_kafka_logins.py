"""SASL on Kafka's port, and what a user sees there."""

import contextlib

import kafka
import pytest
from confluent_kafka import KafkaError

from access.people import RefusedError, User, add_user, allow_topics, rabbitmq_hash
from support.client import unique
from support.features import HOUR
from support.kafka import Producer
from support.kafka_wire import Wire, checked, error_of, fetch_fields, framed
from support.waiting import PATIENCE_SECONDS, wait_until

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


@pytest.fixture
def broker(shared_broker):
    return shared_broker


@pytest.fixture
def wire(broker):
    with Wire(broker) as wire:
        yield wire


def producer_of(user, mechanism, vhost="/", **settings):
    login = {"sasl_username": user.qualified(vhost), "sasl_password": user.password}
    settings |= {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": mechanism}
    return contextlib.closing(Producer(user.broker, **login, **settings))


def refusal_of(user, mechanism):
    errors = []
    with producer_of(user, mechanism, on_error=errors.append) as producer:
        producer.produce("topic", b"")
        wait_until(lambda: errors, "the login is refused", pause=producer.poll)
    assert errors[0].code() == KafkaError._AUTHENTICATION
    return errors[0].str()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_librdkafka_logs_in_to_the_vhost_that_it_names(broker, api, wire, mechanism):
    vhost, topic = unique("vhost"), unique("topic")
    api.put("vhosts", vhost)
    user = add_user(broker, unique("a=b,c"), vhost=vhost, password="pass:wörd")

    with producer_of(user, mechanism, vhost) as producer:
        producer.send(topic, b"hello")

    with user.kafka(vhost) as own:
        assert own.values(topic) == [b"hello"]
    assert error_of(wire.describe(topic)) == "UNKNOWN_TOPIC_OR_PARTITION"
    with pytest.raises(RefusedError, match="access to vhost"), user.kafka():
        pass


@pytest.mark.parametrize("mechanism", MECHANISMS[1:])
def test_kafka_python_logs_in_with_scram(broker, wire, mechanism):
    user, topic = add_user(broker), wire.new_topic()
    producer = kafka.KafkaProducer(
        bootstrap_servers=f"{broker.host}:{broker.kafka_port}",
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism=mechanism,
        sasl_plain_username=user.name,
        sasl_plain_password=user.password,
    )

    with contextlib.closing(producer):
        assert producer.send(topic, b"hello").get(PATIENCE_SECONDS).offset == 0


def test_scram_answers_a_wrong_password_and_an_unknown_user_alike(broker):
    for user in [add_user(broker)._replace(password="wrong"), User(broker, "nobody", "wrong")]:
        assert "wrong name or password" in refusal_of(user, "SCRAM-SHA-256")


def test_scram_takes_only_the_newest_password(broker, api):
    old = add_user(broker)

    api.put("users", old.name, password="new", tags="")

    assert "wrong name or password" in refusal_of(old, "SCRAM-SHA-512")
    with producer_of(old._replace(password="new"), "SCRAM-SHA-512") as producer:
        producer.send(unique("topic"), b"hello")


def test_user_that_was_imported_as_a_hash_can_only_use_plain(broker, api):
    user = add_user(broker, password="replaced")._replace(password="secret")
    api.put("users", user.name, password_hash=rabbitmq_hash("secret"), tags="")

    for password in ("secret", "replaced"):
        assert "login refused" in refusal_of(user._replace(password=password), "SCRAM-SHA-256")
    with user.kafka() as wire:
        checked(wire.call("Metadata"))


def test_oldest_handshake_is_followed_by_bare_tokens(wire):
    checked(wire.call("SaslHandshake", 0, mechanism="PLAIN"))

    wire.socket.sendall(framed(b"\0guest\0guest"))

    assert wire.read_frame() == b""
    checked(wire.call("Metadata"))


def test_sasl_cannot_be_skipped_halfway_or_begun_late(broker, wire):
    refused = wire.call("SaslHandshake", mechanism="GSSAPI")
    assert (error_of(refused), refused.mechanisms) == ("UNSUPPORTED_SASL_MECHANISM", MECHANISMS)
    checked(wire.call("SaslHandshake", mechanism="PLAIN"))
    wire.send("Metadata")
    assert wire.is_closed()

    with add_user(broker).kafka() as logged_in:
        assert error_of(logged_in.call("SaslHandshake", mechanism="PLAIN")) == "ILLEGAL_SASL_STATE"


def test_lists_show_only_what_the_user_may_use(broker, wire):
    for name in ("mine", "theirs"):
        checked(wire.create(name))
        checked(wire.commit_offset(name, name, 0))
        wire.append(name, b"", writer=wire.new_writer(name))
    checked(wire.commit_offset("mine", "theirs", 0))
    theirs = wire.describe("theirs").topic_id
    by_id = [{"topic_id": theirs, "partitions": [{"partition": 0}]}]

    with add_user(broker, configure="^mine", write="^mine", read="^mine").kafka() as own:
        responses = [
            own.call("Metadata", topics=None),
            own.call("DescribeTopicPartitions", cursor=None, response_partition_limit=99),
            own.call("DescribeLogDirs", topics=None),
            own.call("ListGroups"),
            own.call("ListTransactions"),
            own.call("OffsetFetch", group_id="mine", topics=None),
        ]
        named = own.call("Metadata", topics=[{"topic_id": theirs, "name": None}])
        fetched = own.call("Fetch", 17, topics=by_id).responses[0].partitions[0]

    for response in responses:
        assert ("'mine'" in str(response), "theirs" in str(response)) == (True, False), response
    assert "theirs" not in str(named)
    assert error_of(fetched) == "TOPIC_AUTHORIZATION_FAILED"


@pytest.mark.parametrize("exchange", ["amq.topic", ""])
def test_routing_is_no_way_around_topic_permissions(broker, exchange):
    user, routed = add_user(broker), {"waybill.exchange": exchange, "waybill.routing.key": "{key}"}
    with user.kafka() as own:
        checked(own.create(unique("topic"), routed))

    allow_topics(user, write="^mine")

    with user.kafka() as own:
        assert error_of(own.create(unique("topic"), routed)) == "TOPIC_AUTHORIZATION_FAILED"


def test_revocation_ends_a_fetch_that_is_waiting(broker, api, wire):
    user, topic = add_user(broker), wire.new_topic()
    with user.kafka() as own:
        own.send("Fetch", **fetch_fields(topic, max_wait_ms=HOUR, min_bytes=1))

        api.delete("permissions", "/", user.name)
        wire.append(topic, b"secret")

        assert own.is_closed()
