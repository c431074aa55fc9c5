"""Connecting: versions, client ids, logins, and what the CONNACK says."""

import pytest

from support.client import texts, unique
from support.mqtt import both_standards, every_version, version_3
from support.mqtt.wire import V3_1, V3_1_1, V5, Code, Kind, Will, packet

# The return codes of MQTT 3.
UNACCEPTABLE_VERSION, IDENTIFIER_REJECTED, BAD_LOGIN, NOT_AUTHORIZED = 1, 2, 4, 5


def refusal(mqtt, client_id="refused", **options):
    """v5 3.1.4-2, 3.2.2-7, 4.13.2-1; v3 3.2.2-5: after a refusal, the connection is closed."""
    client = mqtt.socket()
    connack = client.connect(client_id, **options)
    assert connack.code != 0
    client.expect_closed()
    return connack


def assert_login_refused(mqtt, client_id="refused", **options):
    is_v5 = mqtt.version == V5
    codes = (Code.BAD_LOGIN, Code.NOT_AUTHORIZED) if is_v5 else (BAD_LOGIN, NOT_AUTHORIZED)
    assert refusal(mqtt, client_id, **options).code in codes


@every_version
def test_client_connects_and_pings(mqtt):
    """v5 3.1.4-5, 3.2.2-2, 3.12.4-1, 4.2-1; v3 3.1.4-4, 3.2.2-1, 7.1.1-1."""
    assert not mqtt.paho().session_present
    mqtt.raw().ping()


@pytest.mark.parametrize("publisher", [V3_1, V3_1_1, V5])
@every_version
def test_every_version_reaches_every_other(mqtt, topic, publisher):
    subscriber = mqtt.subscriber(topic)
    mqtt.paho(version=publisher).publish(topic, "hello", qos=2)
    assert texts(subscriber.drain()) == ["hello"]


@pytest.mark.parametrize("protocol", [("MQTT", 2), ("MQTT", 6), ("MQTT", 0), ("MQIsdp", 2)])
def test_unknown_version_is_refused(mqtt, protocol):
    """3.1.2-2."""
    connack = refusal(mqtt, protocol=protocol)
    assert connack.code in (UNACCEPTABLE_VERSION, Code.UNSUPPORTED_VERSION)


@pytest.mark.parametrize("name", ["mqtt", "MQTX", "MQTTT", ""])
@both_standards
def test_unknown_protocol_name_is_not_served(mqtt, version, name):
    """3.1.2-1."""
    client = mqtt.socket()
    client.send(client.wire.connect("stranger", protocol=(name, version)))
    assert all(each.code for each in client.until_closed())


@both_standards
def test_packets_may_follow_the_connect_without_waiting(mqtt, topic):
    client = mqtt.socket()
    wire = client.wire
    client.send(
        wire.connect(unique("c")),
        wire.subscribe((topic, 1)),
        wire.publish(topic, "eager", qos=1, packet_id=2),
    )
    for kind in (Kind.CONNACK, Kind.SUBACK, Kind.PUBACK):
        client.expect(kind)
    assert client.next().text == "eager"


@both_standards
def test_message_of_a_client_that_waits_for_nothing_is_delivered(mqtt, topic):
    subscriber, client = mqtt.subscriber(topic), mqtt.socket()
    wire = client.wire
    client.send(wire.connect(unique("c")), wire.publish(topic, "hasty"), wire.disconnect())
    client.drop()
    assert subscriber.next().text == "hasty"


@every_version
def test_client_id_of_23_letters_and_digits_is_taken(mqtt):
    """3.1.3-5."""
    client_id = (unique("Zz").replace("-", "") + "AaBb456789")[:23]
    mqtt.paho(client_id, lasting=True).disconnect()
    mqtt.paho(client_id, lasting=True).drain()


@pytest.mark.waybill_only
@pytest.mark.parametrize(
    "odd", ["é日本🦀", "a/b.c", "+#*", " ", "$SYS", "x" * 200, "x" * 5000], ids=len
)
def test_odd_client_ids_have_sessions_of_their_own(mqtt, topic, odd):
    """3.1.3-2."""
    first, second = f"{topic}{odd}1", f"{topic}{odd}2"
    for client_id in (first, second):
        client = mqtt.paho(client_id, lasting=True)
        assert not client.session_present
        client.subscribe(f"{topic}/{client_id[-1]}")
        client.disconnect()
    mqtt.publish(f"{topic}/1", "for the first")

    assert mqtt.paho(second, lasting=True).drain() == []
    assert texts(mqtt.paho(first, lasting=True).drain()) == ["for the first"]


def test_client_ids_are_compared_exactly(mqtt, topic):
    """v5 1.5.4-3, 3.1.3-2."""
    ids = [topic, topic.upper(), f"\ufeff{topic}", f"{topic}.a", f"{topic}/a"]
    for client in [mqtt.raw(client_id) for client_id in ids]:
        client.ping()


@both_standards
def test_clients_without_an_id_do_not_take_each_other_over(mqtt):
    """3.1.3-6."""
    first, second = mqtt.paho(""), mqtt.paho("")
    assert first.drain() == second.drain() == []


def test_assigned_id_is_new_and_names_the_session(mqtt, topic):
    """v5 3.1.3-7, 3.2.2-16."""
    first, second = (mqtt.paho("", session_expiry=60) for _ in range(2))
    assigned = first.connack.properties["assigned_client_id"]
    assert assigned not in ("", second.connack.properties["assigned_client_id"])
    first.subscribe(topic)
    first.disconnect()
    mqtt.publish(topic, "kept")

    again = mqtt.paho(assigned, lasting=True)
    assert "assigned_client_id" not in again.connack.properties
    assert texts(again.drain()) == ["kept"]


@version_3
def test_lasting_session_needs_an_id(mqtt):
    """v3 3.1.3-7, 3.1.3-8, 3.1.3-9."""
    assert refusal(mqtt, "", clean=False).code == IDENTIFIER_REJECTED


def test_connack_withholds_no_feature(mqtt):
    """v5 3.2.2-9, 3.2.2-10, 3.2.2-12 and 3.2.2-13 bind only a server that does."""
    properties = mqtt.paho().connack.properties
    assert "maximum_qos" not in properties
    for feature in ("retain", "wildcards", "subscription_ids", "shared"):
        assert properties.get(f"{feature}_available", 1) == 1


@pytest.mark.parametrize("options", [{}, {"request_response_information": 0}], ids=str)
def test_response_information_is_not_sent_unasked(mqtt, options):
    """v5 3.1.2-28."""
    assert "response_information" not in mqtt.paho(**options).connack.properties


@pytest.mark.waybill_only
def test_response_information_is_sent_on_request(mqtt):
    client = mqtt.paho(request_response_information=1)
    assert client.connack.properties["response_information"] == f"replies/{client.id}"


def test_authentication_method_is_refused(mqtt):
    """v5 4.12.0-1. So no AUTH is sent, which 3.15.2 and the rest of 4.12 are about."""
    connack = refusal(mqtt, authentication_method="SCRAM-SHA-1", authentication_data=b"n,,")
    assert connack.code == Code.BAD_AUTHENTICATION_METHOD


@every_version
def test_guest_logs_in_by_name(mqtt):
    assert mqtt.paho(user="guest", password="guest").drain() == []


@pytest.mark.waybill_only
@pytest.mark.parametrize(
    ("user", "password"), [("guest", "wrong"), ("nobody", "guest"), ("guest", b"\xff\0")]
)
@every_version
def test_wrong_login_is_refused(mqtt, user, password):
    assert_login_refused(mqtt, user=user, password=password)


@every_version
def test_without_guest_only_the_user_gets_in(new_mqtt):
    mqtt = new_mqtt(user="ada", password="lovelace", allow_guest="false")
    assert_login_refused(mqtt)
    assert_login_refused(mqtt, user="guest", password="guest")
    assert_login_refused(mqtt, user="ada")
    assert mqtt.paho(user="ada", password="lovelace").drain() == []
    assert "lovelace" not in mqtt.broker.stderr


@pytest.mark.waybill_only
@both_standards
def test_refused_client_has_no_effect(mqtt, topic):
    """v5 3.1.4-6; v3 3.1.4-5. Nor does it take over, or leave a will."""
    owner = mqtt.subscriber(topic)
    client = mqtt.socket()
    client.send(
        client.wire.connect(owner.id, user="guest", password="wrong", will=Will(topic)),
        client.wire.publish(topic, "smuggled", qos=1, retain=True),
        packet(Kind.PINGREQ),
    )
    assert [each.kind for each in client.until_closed()] == [Kind.CONNACK]
    assert owner.drain() == []
    assert mqtt.retained(topic) == {}


def test_client_that_does_not_finish_its_connect_is_closed(new_mqtt):
    mqtt = new_mqtt(login_timeout="200ms")
    punctual, silent, slow = mqtt.raw(), mqtt.socket(), mqtt.socket()
    slow.send(slow.wire.connect("slow")[:-1])
    assert all(each.code for each in silent.until_closed() + slow.until_closed())
    punctual.ping()


def test_clients_are_told_when_the_broker_stops(new_mqtt):
    mqtt = new_mqtt()
    client = mqtt.raw()
    mqtt.broker.stop()
    client.expect_closed(Code.SHUTTING_DOWN)
