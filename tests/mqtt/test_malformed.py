"""Bad input closes its own connection, with the reason in MQTT 5, and harms nobody else.

v5 4.13.1-1; v3 4.8.0-1.
"""

import random

import pytest

from support.client import texts, unique
from support.mqtt import NAMES, both_standards
from support.mqtt.wire import V3_1_1, V5, Code, Kind, Will, Writer, packet, sized

BAD = (Code.MALFORMED, Code.PROTOCOL_ERROR)

# v5 1.5.4-1, 1.5.4-2, 4.7.3-2; v3 1.5.3-1, 1.5.3-2.
BAD_TEXTS = {
    "not UTF-8": b"a\xff",
    "a surrogate": b"a\xed\xa0\x80",
    "an overlong character": b"a\xc0\xaf",
    "a null": b"a\0b",
}


def with_flags(data, flags):
    return bytes([data[0] & 0xF0 | flags]) + data[1:]


def with_body(data, change):
    """A short packet with another body, and the length to match."""
    return packet(data[0] >> 4, change(data[2:]), data[0] & 0x0F)


def bad_first_packets(wire):
    """3.1.4-1."""
    connect, will = wire.connect, Will("will")
    # 3.1.0-1.
    yield "PUBLISH", wire.publish("a", "b")
    yield "SUBSCRIBE", wire.subscribe(("a", 0))
    yield "PINGREQ", packet(Kind.PINGREQ)
    # v5 2.1.3-1; v3 2.2.2-2.
    yield "header flags", with_flags(connect("c"), 1)
    yield "five bytes of length", b"\x10\xff\xff\xff\xff\x01"
    yield "no body", packet(Kind.CONNECT)
    # 3.1.2-3.
    yield "reserved flag", connect("c", flags=0x03)
    # v5 3.1.2-9, 3.1.2-11, 3.1.2-12, 3.1.2-13; v3 3.1.2-11, 3.1.2-13, 3.1.2-14, 3.1.2-15.
    yield "will flag without a will", connect("c", flags=0x06)
    yield "will without its flag", connect("c", will=will, flags=0x02)
    yield "will QoS without a will", connect("c", flags=0x0A)
    yield "will retain without a will", connect("c", flags=0x22)
    yield "will QoS 3", connect("c", will=Will("will", qos=3))
    # v5 3.1.2-16, 3.1.2-17, 3.1.2-18, 3.1.2-19; v3 3.1.2-18, 3.1.2-19, 3.1.2-20, 3.1.2-21.
    yield "user without its flag", connect("c", user="guest", flags=0x02)
    yield "user flag without a user", connect("c", flags=0x82)
    yield "password without its flag", connect("c", user="guest", password="guest", flags=0x82)
    yield "password flag without a password", connect("c", user="guest", flags=0xC2)
    # 3.1.3-1, 3.1.3-3.
    yield "no client id", with_body(connect(""), lambda body: body[:-2])
    yield "client id cut short", with_body(connect("abc"), lambda body: body[:-1])
    yield "a byte too many", with_body(connect("c"), lambda body: body + b"x")
    # v5 4.7.0-1, 4.7.3-1; v3 4.7.1-1.
    for bad in ("", "a/+", "#"):
        yield f"will topic {bad!r}", connect("c", will=Will(bad))
    # 3.1.3-4; v5 3.1.3-11, 3.1.3-12; v3 3.1.3-10, 3.1.3-11.
    for name, bad in BAD_TEXTS.items():
        yield f"client id with {name}", connect(bad)
        yield f"will topic with {name}", connect("c", will=Will(bad))
        yield f"user with {name}", connect("c", user=bad, password="guest")
    if wire.version != V5:
        # v3 3.1.2-22.
        yield "password without a user", connect("c", password="guest")
        return
    # v5 2.2.2-1.
    yield "no property length", Writer(V3_1_1).connect("", protocol=("MQTT", V5))
    for name, properties in {
        "unknown property": {"extra": b"\x7f\x00"},
        "property cut short": {"extra": b"\x11\x00"},
        "property of PUBLISH": {"topic_alias": 1},
        "property of CONNACK": {"assigned_client_id": "c"},
        "session expiry twice": {"session_expiry": [1, 1]},
        "receive maximum twice": {"receive_maximum": [1, 1]},
        "receive maximum 0": {"receive_maximum": 0},
        "maximum packet size 0": {"maximum_packet_size": 0},
        "request problem information 2": {"request_problem_information": 2},
        "request response information 2": {"request_response_information": 2},
        "authentication data alone": {"authentication_data": b"x"},
        "user property that is no text": {"user_properties": [("a", b"\xff")]},
    }.items():
        yield name, connect("c", **properties)
    for name, properties in {
        "will delay twice": {"will_delay": [1, 1]},
        "will with a topic alias": {"topic_alias": 1},
        "will with a session expiry": {"session_expiry": 1},
        "will with a wildcard to respond to": {"response_topic": "a/#"},
    }.items():
        yield name, connect("c", will=Will("will", properties=properties))


def bad_packets(wire):
    """Each with the reason codes that fit it."""
    publish, subscribe, unsubscribe = wire.publish, wire.subscribe, wire.unsubscribe
    bad_topic, bad_filter = (*BAD, Code.BAD_TOPIC), (*BAD, Code.BAD_FILTER)
    # 3.1.0-2.
    yield "second CONNECT", wire.connect("again"), [Code.PROTOCOL_ERROR]
    yield "packet type 0", b"\0\0", BAD
    yield "five bytes of length", b"\x30\xff\xff\xff\xff\x01", [Code.MALFORMED]
    for kind, body in [
        (Kind.CONNACK, b"\0\0"),
        (Kind.SUBACK, b"\0\1\0"),
        (Kind.UNSUBACK, b"\0\1"),
        (Kind.PINGRESP, b""),
    ]:
        yield f"{kind.name} from a client", packet(kind, body), BAD
    # v5 4.12.0-7.
    yield "AUTH", packet(Kind.AUTH), BAD
    # 3.6.1-1, 3.8.1-1, 3.10.1-1, 3.14.1-1; v5 2.1.3-1, 3.15.1-1; v3 2.2.2-2.
    answers = (Kind.PUBACK, Kind.PUBREC, Kind.PUBREL, Kind.PUBCOMP)
    others = [subscribe(("a", 0)), unsubscribe("a"), packet(Kind.PINGREQ), wire.disconnect()]
    for good in [*(wire.answer(kind, 1) for kind in answers), *others, packet(Kind.AUTH)]:
        bad = bytes([good[0] ^ 2]) + good[1:]
        yield f"{Kind(good[0] >> 4).name} flags", bad, [Code.MALFORMED]
    for kind in answers:
        yield f"{kind.name} cut short", packet(kind, b"\1"), [Code.MALFORMED]
    yield "PINGREQ with a body", packet(Kind.PINGREQ, b"x"), [Code.MALFORMED]

    # 3.3.1-2, 3.3.1-4, 3.3.2-1.
    yield "DUP at QoS 0", publish("a", dup=True), BAD
    yield "QoS 3", publish("a", qos=3), [Code.MALFORMED]
    yield "no topic", packet(Kind.PUBLISH), [Code.MALFORMED]
    yield "topic cut short", packet(Kind.PUBLISH, b"\0\5abc"), [Code.MALFORMED]
    yield "no packet id", packet(Kind.PUBLISH, sized("a"), flags=2), [Code.MALFORMED]
    # v5 2.2.1-3; v3 2.3.1-1.
    yield "packet id 0 at QoS 1", publish("a", qos=1, packet_id=0), BAD
    yield "packet id 0 at QoS 2", publish("a", qos=2, packet_id=0), BAD
    yield "packet id 0 in SUBSCRIBE", subscribe(("a", 0), packet_id=0), BAD
    yield "packet id 0 in UNSUBSCRIBE", unsubscribe("a", packet_id=0), BAD
    # 3.3.2-2, 4.7.3-1; v5 4.7.0-1; v3 4.7.1-1.
    for bad in ("", "+", "a/#", "a+b"):
        yield f"topic {bad!r}", publish(bad), bad_topic
    # 4.7.3-1; v5 4.7.1-1, 4.7.1-2; v3 4.7.1-2, 4.7.1-3.
    for bad in ("", "a#", "#/a", "a/#/", "##", "a+", "+a/b", "a/++"):
        yield f"filter {bad!r}", subscribe((bad, 0)), bad_filter
    yield "UNSUBSCRIBE from ''", unsubscribe(""), bad_filter
    # 3.3.2-1, 3.8.3-1, 3.10.3-1.
    for name, bad in BAD_TEXTS.items():
        yield f"topic with {name}", publish(bad), [Code.MALFORMED]
        yield f"filter with {name}", subscribe((bad, 0)), [Code.MALFORMED]
        yield f"UNSUBSCRIBE with {name}", unsubscribe(bad), [Code.MALFORMED]
    # 3.10.3-2; v5 3.8.3-2, 3.8.3-5; v3 3.8.3-3, 3-8.3-4.
    yield "SUBSCRIBE to nothing", subscribe(), BAD
    yield "UNSUBSCRIBE from nothing", unsubscribe(), BAD
    yield "filter without options", with_body(subscribe(("a", 0)), lambda body: body[:-1]), BAD
    yield "subscription at QoS 3", subscribe(("a", 3)), BAD
    for bits in (0x40, 0x80) if wire.version == V5 else (0x04, 0x08, 0x10, 0x80):
        yield f"reserved option {bits:#x}", subscribe(("a", bits)), [Code.MALFORMED]

    if wire.version == V5:
        yield from bad_packets_of_version_5(wire)
    else:
        yield "PUBACK with a reason", wire.answer(Kind.PUBACK, 1, 0), BAD


def bad_packets_of_version_5(wire):
    publish, subscribe = wire.publish, wire.subscribe
    # v5 1.5.5-1, 2.2.2-1.
    yield "length with a byte to spare", b"\xc0\x80\x00", [Code.MALFORMED]
    yield "no property length", packet(Kind.PUBLISH, sized("a")), [Code.MALFORMED]
    yield "properties past the end", packet(Kind.PUBLISH, sized("a") + b"\5\1"), [Code.MALFORMED]
    for name, properties in {
        "unknown property": {"extra": b"\x7f\x00"},
        "property cut short": {"extra": b"\x02\x00"},
        "property of CONNECT": {"session_expiry": 1},
        "content type twice": {"content_type": ["a", "a"]},
        "message expiry twice": {"message_expiry": [1, 1]},
        "correlation data twice": {"correlation_data": [b"a", b"a"]},
        "topic alias twice": {"topic_alias": [1, 1]},
        "payload format 2": {"payload_format": 2},
        # v5 3.3.4-6.
        "subscription id in a PUBLISH": {"subscription_ids": 1},
        # v5 1.5.7-1, 3.3.2-13, 3.3.2-14, 3.3.2-19.
        "user property's name is no text": {"user_properties": [(b"\xff", "a")]},
        "user property's value has a null": {"user_properties": [("a", "\0")]},
        "response topic is no text": {"response_topic": b"\xff"},
        "response topic with a wildcard": {"response_topic": "a/+"},
        "content type is no text": {"content_type": b"\xff"},
    }.items():
        yield name, publish("a", **properties), BAD
    # v5 3.3.2-8, 3.3.2-9.
    bad_alias = [Code.BAD_TOPIC_ALIAS, Code.PROTOCOL_ERROR]
    yield "topic alias 0", publish("a", topic_alias=0), bad_alias
    yield "topic alias too high", publish("a", topic_alias=65_535), [Code.BAD_TOPIC_ALIAS]
    yield "topic alias never set", publish("", topic_alias=1), bad_alias
    yield "subscription id 0", subscribe(("a", 0), subscription_ids=0), BAD
    yield "subscription id twice", subscribe(("a", 0), subscription_ids=[1, 2]), BAD
    yield "retain handling 3", subscribe(("a", 0x30)), BAD
    # v5 3.8.3-4.
    yield "No Local on a shared filter", subscribe(("$share/g/a", 0x04)), [Code.PROTOCOL_ERROR]
    # v5 4.8.2-1, 4.8.2-2.
    for bad in ("$share//a", "$share/g", "$share/g/", "$share/+/a", "$share/g#/a", "$share/g/a#"):
        yield f"filter {bad!r}", subscribe((bad, 0)), (*BAD, Code.BAD_FILTER)
    yield "UNSUBSCRIBE with an id", wire.unsubscribe("a", subscription_ids=1), BAD
    yield "PUBACK with an expiry", wire.answer(Kind.PUBACK, 1, message_expiry=1), BAD
    # v5 section 3.14.2.2.2: a session that was to end with its connection cannot be prolonged.
    yield "DISCONNECT that prolongs", wire.disconnect(session_expiry=9), [Code.PROTOCOL_ERROR]


def cases(generate):
    return [
        pytest.param(version, *case, id=f"{NAMES[version]}: {name}")
        for version in (V3_1_1, V5)
        for name, *case in generate(Writer(version))
    ]


@pytest.mark.waybill_only
@pytest.mark.parametrize(("version", "data"), cases(bad_first_packets))
def test_bad_first_packet_is_refused(mqtt, version, data):
    """v3 3.1.4-1, 3.2.2-6: MQTT 3.1.1 has no CONNACK for it, and MQTT 5 may send one."""
    client = mqtt.socket()
    client.send(data)
    answers = client.until_closed()
    assert answers == [] or (version == V5 and answers[0].code >= 0x80)


@pytest.mark.waybill_only
@pytest.mark.parametrize(("version", "data", "codes"), cases(bad_packets))
def test_bad_packet_closes_the_connection(mqtt, data, codes):
    client = mqtt.raw()
    client.send(data)
    disconnect = client.expect_closed(*codes)
    assert disconnect is None or disconnect.reason


@both_standards
def test_what_came_before_a_bad_packet_counts_and_what_follows_does_not(mqtt, topic):
    subscriber, client = mqtt.subscriber(topic), mqtt.raw()
    publish = client.wire.publish
    client.send(publish(topic, "before", qos=1), publish(topic, qos=3), publish(topic, "after"))
    client.until_closed()
    assert subscriber.next().text == "before"
    assert subscriber.drain() == []


@pytest.mark.waybill_only
@both_standards
def test_subscribe_with_one_malformed_filter_adds_none(mqtt, topic):
    client = mqtt.raw(lasting=True)
    client.send(client.wire.subscribe((topic, 1), (b"\xff", 1)))
    client.until_closed()
    mqtt.publish(topic, "unwanted")
    again = mqtt.paho(client.id, lasting=True)
    assert again.session_present
    assert again.drain() == []


@both_standards
def test_half_a_publish_is_not_delivered(mqtt, topic):
    subscriber, client = mqtt.subscriber(topic), mqtt.raw()
    client.send(client.wire.publish(topic, "whole", qos=1)[:-1])
    client.drop()
    assert subscriber.drain() == []


@pytest.mark.waybill_only
@both_standards
def test_garbled_conversations_harm_nobody_else(mqtt, version, topic):
    bystander, wire = mqtt.subscriber(topic), Writer(version)
    properties = {"user_properties": [("a", "b")], "message_expiry": 9} if version == V5 else {}
    conversation = b"".join(
        [
            wire.connect(unique("c"), will=Will("noise/will", properties=properties)),
            wire.subscribe(("noise/+", 2), ("$share/g/noise/#", 1)),
            wire.publish("noise/a", "one", qos=2, **properties),
            wire.answer(Kind.PUBREL, 1),
            wire.answer(Kind.PUBREC, 1),
            wire.unsubscribe("noise/+"),
            wire.disconnect(),
        ]
    )
    for seed in range(200):
        generator, garbled = random.Random(seed), bytearray(conversation)
        # The protocol's name and level are spared, so that the answers can still be read.
        for _ in range(generator.randint(1, 3)):
            garbled[generator.randrange(9, len(garbled))] = generator.randrange(256)
        client = mqtt.socket()
        client.send(garbled)
        client.drop()
    mqtt.publish(topic, "still here")
    assert texts(bystander.drain()) == ["still here"]
