"""Topics and filters, and the options of a subscription."""

import pytest

from support.client import texts
from support.mqtt import both_standards, every_version
from support.mqtt.wire import V5, Code

TOPICS = ["a", "a/", "a//c", "a/b", "a/b/c", "/a", "A", "a b", "a.b", "a.b/c.d", "*", "a/$b"]
TOPICS += ["\u00e9", "e\u0301", "\ufeffa"]
MATCHES = {
    "a": ["a"],
    "a/": ["a/"],
    "a/#": ["a", "a/", "a//c", "a/b", "a/b/c", "a/$b"],
    "a/+": ["a/", "a/b", "a/$b"],
    "a/+/c": ["a//c", "a/b/c"],
    "a/+/#": ["a/", "a//c", "a/b", "a/b/c", "a/$b"],
    "/+": ["/a"],
    "+/+": ["a/", "a/b", "/a", "a.b/c.d", "a/$b"],
    "+": [each for each in TOPICS if "/" not in each],
    "#": TOPICS,
    "a.b/+": ["a.b/c.d"],
    "a.b": ["a.b"],
    "a.*": [],
    "*": ["*"],
    ">": [],
    "\u00e9": ["\u00e9"],
    "\ufeffa": ["\ufeffa"],
}


@pytest.mark.parametrize("topic_filter", MATCHES)
def test_filter_matches_live_and_retained_messages_alike(mqtt, topic, topic_filter):
    """3.3.2-3, 4.7.3-4; v5 1.5.4-3, 4.7.1-1, 4.7.1-2; v3 1.5.3-3, 3.8.3-2, 4.7.1-2, 4.7.1-3."""
    subscriber = mqtt.subscriber(f"{topic}/{topic_filter}")
    mqtt.raw().publish_many([(f"{topic}/{each}", each) for each in TOPICS], retain=True)
    expected = {f"{topic}/{each}": each for each in MATCHES[topic_filter]}
    assert [(each.topic, each.text) for each in subscriber.drain()] == list(expected.items())
    assert mqtt.retained(f"{topic}/{topic_filter}") == expected


@both_standards
def test_leading_wildcard_does_not_match_a_dollar(mqtt, topic):
    """4.7.2-1."""
    mqtt.publish(f"${topic}/{topic}", "hidden", retain=True)
    wild, exact = mqtt.subscriber(f"+/{topic}/#"), mqtt.subscriber(f"${topic}/#")
    shared = mqtt.subscriber(f"$share/g/+/{topic}")
    mqtt.publish(f"${topic}/{topic}", "live")
    mqtt.publish(f"/{topic}", "plain")
    assert texts(wild.drain()) == ["plain"]
    assert shared.next().text == "plain"
    assert texts(exact.drain()) == ["hidden", "live"]


@both_standards
def test_lone_hash_matches_everything_else(new_mqtt):
    mqtt = new_mqtt()
    subscriber = mqtt.subscriber("#")
    for topic in ("$a", "$queue/a", "/", "a", "//"):
        mqtt.publish(topic, "x")
    assert [each.topic for each in subscriber.drain()] == ["/", "a", "//"]


@pytest.mark.waybill_only
@pytest.mark.parametrize("filler", ["x", "/x"], ids=["one level", "many levels"])
def test_longest_topic(mqtt, topic, filler):
    """4.7.3-3."""
    longest = (topic + filler * 65_535)[:65_535]
    subscriber = mqtt.subscriber(longest)
    mqtt.publish(longest, "long", retain=True)
    assert subscriber.next().topic == longest
    assert mqtt.retained(longest) == {longest: "long"}


@every_version
def test_one_packet_holds_many_filters(mqtt, version, topic):
    """3.8.4-1, 3.8.4-2, 3.9.3-1, 3.10.4-4, 3.10.4-5, 3.10.4-6; v5 3.8.4-5, 3.8.4-6, 3.11.3-1;
    v3 3.8.4-4."""
    client, (a, b, c) = mqtt.raw(), (f"{topic}/{name}" for name in "abc")
    assert client.suback((a, 2), (b, 0), (c, 1), (a, 1)).codes == [2, 0, 1, 1]
    codes = [Code.SUCCESS, Code.NO_SUBSCRIPTION, Code.SUCCESS, Code.NO_SUBSCRIPTION]
    assert client.unsubscribe(b, topic, c, b) == (codes if version == V5 else [])
    for each in (a, b, c):
        mqtt.publish(each, "x", qos=2)
    assert [(each.topic, each.qos) for each in client.drain()] == [(a, 1)]


@both_standards
def test_unsubscribe_takes_its_filter_literally(mqtt, topic):
    """3.10.4-1, 3.10.4-2."""
    client, other = mqtt.subscriber(f"{topic}/+"), mqtt.subscriber(f"{topic}/+")
    client.unsubscribe(f"{topic}/#", f"{topic}/a", f"{topic}/*")
    mqtt.publish(f"{topic}/a", "first")
    assert texts(client.drain()) == ["first"]
    client.unsubscribe(f"{topic}/+")
    mqtt.publish(f"{topic}/a", "second")
    assert client.drain() == []
    assert texts(other.drain()) == ["first", "second"]


def test_same_filter_replaces_the_subscription_and_loses_nothing(mqtt, topic):
    """3.8.4-3; v5 3.8.4-4."""
    client = mqtt.raw(receive_maximum=1)
    client.subscribe(topic, 2, identifier=1)
    mqtt.publish(topic, "in flight", "waiting")
    held = client.hold(1)
    client.subscribe(topic, 1)
    mqtt.publish(topic, "new", qos=2)
    client.acknowledge(*held)
    waiting, new = client.drain()
    assert (waiting.text, new.text, new.qos, new.properties) == ("waiting", "new", 1, {})


@pytest.mark.waybill_only
def test_overlapping_filters_give_one_message_with_every_identifier(mqtt, topic):
    """v5 3.3.4-2, 3.3.4-3, 3.3.4-4, and so not 3.3.4-5; v3 3.3.5-1."""
    client = mqtt.subscriber(f"{topic}/#", 0, identifier=268_435_455)
    client.subscribe(f"{topic}/+", 2, identifier=128)
    client.subscribe(f"{topic}/a", 1)
    client.subscribe(f"{topic}/b", 1, identifier=3)
    for name in (f"{topic}/a", topic):
        mqtt.publish(name, "x", qos=2)
    received = [(each.qos, sorted(each.properties["subscription_ids"])) for each in client.drain()]
    assert sorted(received) == [(0, [268_435_455]), (2, [128, 268_435_455])]


def test_no_local_goes_by_the_client_id(mqtt, topic):
    """v5 3.8.3-3."""
    client = mqtt.paho(lasting=True)
    client.subscribe(topic, no_local=True)
    other = mqtt.subscriber(topic)
    client.publish(topic, "own")
    client = mqtt.paho(client.id, lasting=True)
    client.publish(topic, "own again")
    other.publish(topic, "theirs")
    assert texts(client.drain()) == ["theirs"]
    assert texts(other.drain()) == ["own", "own again", "theirs"]


def test_no_local_holds_for_its_own_filter_alone(mqtt, topic):
    client = mqtt.subscriber(topic, 2, no_local=True, identifier=1)
    client.subscribe(f"{topic}/#", 1, identifier=2)
    client.publish(topic, "own", qos=2)
    (message,) = client.drain()
    assert (message.qos, message.properties) == (1, {"subscription_ids": [2]})
