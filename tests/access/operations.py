"""Each protocol's operations, which raise `RefusedError` for want of a permission."""

import contextlib

import redis
from pika.exceptions import ChannelClosedByBroker

from access.people import RefusedError, guest
from support.bridge.java import JavaError
from support.bridge.jms import TRANSACTED
from support.client import unique
from support.kafka_wire import OK, Wire, error_of
from support.mqtt.wire import V3_1_1, Code, Kind, Will
from support.proton import durable


def amqp(operation):
    def run(user):
        with user.amqp() as connection:
            channel = connection.channel()
            try:
                operation(channel)
                channel.basic_qos()
            except ChannelClosedByBroker as error:
                assert error.reply_code == 403  # noqa: PT017
                raise RefusedError from error

    return run


def in_transaction(channel):
    channel.tx_select()
    channel.basic_publish("x", "", "m")
    channel.tx_commit()


def amqp10(operation):
    def run(user):
        with refusal_saying("access to"), user.amqp10() as peer:
            operation(peer)

    return run


def amqp10_send(address, **options):
    return amqp10(lambda peer: peer.send(peer.sender(address, **options), "m"))


def amqp10_relay(address):
    return amqp10(lambda peer: peer.send(peer.sender(), durable("m", address=address)))


def amqp10_receive(address, **options):
    return amqp10(lambda peer: peer.end(peer.receiver(address, **options)))


def amqp10_transaction(peer):
    transaction = peer.declare()
    peer.send("q", "m", transaction=transaction)
    peer.discharge(transaction)


def amqp10_reply(user):
    with guest(user.broker).amqp10() as requester:
        amqp10_send(requester.receiver(dynamic=True).remote_source.address)(user)


def mqtt_publish(topic, *, version=5, qos=1, lasting=False, **options):
    def run(user):
        with user.mqtt(version=version, **({"session_expiry": 1} if lasting else {})) as client:
            identity = {"packet_id": 1} if qos else {}
            client.send(client.wire.publish(topic, "m", qos=qos, **identity, **options))
            client.send(client.wire.unsubscribe("nothing", packet_id=2))
            try:
                answer = client.read()
            except ConnectionError as error:
                assert version == V3_1_1, "only MQTT 3 has no way to say why"
                raise RefusedError from error
            if answer.kind != Kind.UNSUBACK and answer.code >= 0x80:
                assert answer.code == Code.NOT_AUTHORIZED
                raise RefusedError

    return run


def mqtt_subscribe(topic_filter, *, version=5):
    def run(user):
        with user.mqtt(version=version) as client:
            if (code := client.subscribe(topic_filter, qos=1)) != 1:
                assert code == Code.UNSPECIFIED
                raise RefusedError

    return run


def mqtt_will(topic):
    def run(user):
        with user.mqtt(will=Will(topic)) as client:
            client.disconnect()

    return run


def stomp(verb, destination, **headers):
    def run(user):
        with user.stomp() as client, refusal_saying("access to"):
            client.call(verb, destination=destination, id="1", **headers)
            client.call("DISCONNECT")

    return run


def jms(operation):
    def run(user):
        with refusal_saying("access to"), user.jms(clientID=unique("client")) as client:
            operation(client)

    return run


def jms_send(address):
    return jms(lambda client: client.send(address, "m"))


def jms_consume(address):
    return jms(lambda client: client.listen(address))


def jms_transaction(client):
    session = client.new_session(TRANSACTED)
    session.createProducer(session.createQueue("q")).send(client.message("m"))
    try:
        session.commit()
    except JavaError as error:
        assert "TransactionRolledBackException" in str(error)  # noqa: PT017
        raise RefusedError(error) from error


def jms_request(client):
    request = client.message("m")
    request.setJMSReplyTo(client.session.createTemporaryQueue())
    client.send("queue://q", request)


def jms_reply(create):
    """To a temporary destination of another user."""

    def run(user):
        with guest(user.broker).jms() as requester:
            address = getattr(requester.session, create)().toString()
            jms_send(address)(user)

    return run


def jms_temporary_topic(client):
    client.listen(client.session.createTemporaryTopic().toString())


def jms_browse(client):
    client.session.createBrowser(client.session.createQueue("q")).getEnumeration().hasMoreElements()


def jms_durable_subscription(client):
    client.session.createDurableSubscriber(client.session.createTopic("t"), "name").close()
    client.session.unsubscribe("name")


def jms_destroy(client):
    client.connection.destroyDestination(client.session.createQueue("q"))


def over_redis(*commands):
    def run(user):
        with user.redis() as client:
            try:
                for command in commands:
                    client.connection.send_command(*command.split())
                    client.connection.read_response(push_request=True)
            except (redis.exceptions.NoPermissionError, redis.exceptions.ExecAbortError) as error:
                assert client.ping(), "the connection goes on"
                with refusal_saying("access to"):
                    raise RefusedError(error) from error

    return run


def kafka(operation):
    """The operation returns an answer that has an error code."""

    def run(user):
        with Wire(user.broker) as wire:
            wire.create("s")
            wire.commit_offset("g", "s", 0)
        with user.kafka() as wire:
            if (error := error_of(operation(wire))) != OK:
                assert error.endswith("AUTHORIZATION_FAILED")
                raise RefusedError(error)

    return run


def kafka_call(api, answers, **fields):
    return kafka(lambda wire: getattr(wire.call(api, **fields), answers)[0])


def kafka_transaction(operation):
    """With the id of a producer that another user has started."""

    def run(user):
        with Wire(user.broker) as wire:
            writer = wire.new_writer("id")
        kafka(lambda wire: operation(wire, writer))(user)

    return run


def kafka_join(wire):
    protocols = {"protocol_type": "tests", "protocols": [{"name": "one"}]}
    return wire.call("JoinGroup", 3, group_id="joined", session_timeout_ms=100, **protocols)


def kafka_add_partitions(wire):
    topics = [{"name": "s", "count": 2, "assignments": None}]
    return wire.call("CreatePartitions", topics=topics, validate_only=True).results[0]


@contextlib.contextmanager
def refusal_saying(phrase):
    try:
        yield
    except RefusedError as error:
        assert phrase in str(error)  # noqa: PT017
        raise
