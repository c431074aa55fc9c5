"""Streams and consumer groups, over HTTP."""

import pytest

from support.client import unique
from support.described_api import DescribedApi
from support.features import declare_with, publish, store
from support.kafka import Consumer
from support.kafka_wire import Record, Wire, checked
from support.waiting import wait_until


@pytest.fixture
def api(shared_broker):
    return DescribedApi(shared_broker)


@pytest.fixture
def kafka(shared_broker):
    with Wire(shared_broker) as kafka:
        yield kafka


def fields(items, *names):
    return [tuple(item[name] for name in names) for item in items]


def test_a_stream_is_a_queue_of_its_own_type_from_which_nothing_is_taken(host, channel, queue):
    host.put("queues", "log", durable=True, type="stream")
    host.put("policies", "all", pattern="", definition={"max-age": "7D", "max-length": 1})
    publish(channel, "log", "one", "two")

    log = host.get("queues", "log")
    assert (log["type"], log["effective_policy_definition"]) == ("stream", {"max-age": "7D"})
    assert host.get("queues", queue)["effective_policy_definition"] == {"max-length": 1}
    for method, route, body in [
        ("DELETE", "contents", None),
        ("POST", "get", {"count": 1, "ackmode": "ack_requeue_false"}),
        ("POST", "leases", {}),
        ("POST", "move", {"to": queue, "all": True}),
    ]:
        assert "stream" in host.refusal(400, method, "queues", "log", route, json=body)
    assert fields(host.get("streams"), "name", "records", "size_bytes") == [("log", 2, 6)]
    assert host.status("GET", "streams", queue) == host.status("GET", "groups", "none") == 404


def test_partitions_show_their_offsets_and_what_is_yet_to_be_forwarded(api, kafka):
    exchange = unique("exchange")
    topic = kafka.new_topic({"waybill.exchange": exchange}, partitions=2)
    kafka.append(topic, b"a", b"b", b"c")
    checked(kafka.delete_records(topic, 1))
    kafka.append(topic, b"open", writer=kafka.new_writer(unique("writer")))

    stream = api.get("streams", "/", topic)

    assert (stream["partitions"], stream["records"], stream["forward_lag"]) == (2, 3, 2)
    offsets = fields(stream["partition_details"], "start_offset", "stable_offset", "end_offset")
    assert offsets == [(1, 3, 4), (0, 0, 0)]
    api.put("exchanges", "/", exchange, durable=True)
    wait_until(lambda: api.get("streams", "/", topic)["forward_lag"] == 0, "it has caught up")


def test_a_groups_lag_is_what_it_can_still_read(api, kafka):
    group, behind, overtaken, ahead, gone = unique("group"), *(kafka.new_topic() for _ in range(4))
    for topic, offset in {behind: 2, overtaken: 1, ahead: 9, gone: 0}.items():
        kafka.append(topic, *[b"x"] * 5)
        checked(kafka.commit_offset(group, topic, offset))
    checked(kafka.delete_records(overtaken, 4))
    api.delete("queues", "/", gone)

    shown = api.get("groups", "/", group)

    assert (shown["state"], shown["members"], shown["lag"]) == ("Empty", 0, 4)
    assert shown["lag_by_stream"] == {behind: 3, overtaken: 1, ahead: 0}
    offsets = fields(shown.pop("offsets"), "stream", "partition", "offset", "end_offset", "lag")
    assert set(offsets) == {(behind, 0, 2, 5, 3), (overtaken, 0, 1, 5, 1), (ahead, 0, 9, 5, 0)}
    assert api.get("groups", name=group) == [shown]
    assert fields(api.get("streams", name=behind), "groups", "max_group_lag") == [(1, 3)]
    assert fields(api.get("streams", "/", behind)["group_details"], "name", "lag") == [(group, 3)]


def test_a_group_shows_its_members(shared_broker, api, kafka):
    group, topic = unique("group"), kafka.new_topic()
    kafka.append(topic, b"a", b"b")
    consumer = Consumer(shared_broker, group_id=group)
    try:
        consumer.subscribe([topic])
        consumer.commit(consumer.take(1)[0], asynchronous=False)
        shown = api.get("groups", name=group)
    finally:
        consumer.close()

    assert fields(shown, "state", "members", "lag") == [("Stable", 1, 1)]


def test_browsing_pages_through_partitions_and_batches_by_offset(api, kafka):
    topic = kafka.new_topic(partitions=3)
    for partition in (2, 0):
        kafka.append(topic, *[b"%d" % n for n in range(200)], partition=partition, codec="gzip")

    def browse(**query):
        page = api.get("queues", "/", topic, "messages", **query)
        return fields(page["items"], "partition", "offset", "payload"), page["more"]

    assert browse(offset=199, limit=2) == ([(0, 199, "199"), (2, 0, "0")], True)
    assert browse(partition=2, limit=1, **{"from": 150}) == ([(2, 150, "150")], True)
    assert browse(**{"from": "last"}) == ([(0, 199, "199"), (2, 199, "199")], False)
    assert api.get("queues", "/", topic, "messages")["items"][0]["trace_id"] is None


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("log", "partition", 1), ("log", "from", "dawn"), ("log", "id", 1), ("jobs", "from", 0)],
)
def test_a_bad_place_to_browse_from_is_refused_by_name(host, name, field, value):
    host.put("queues", "log", durable=True, type="stream")
    host.put("queues", "jobs")

    reason = host.refusal(400, "GET", "queues", name, "messages", params={field: value})

    assert f"'{field}'" in reason


def test_the_ledger_balances_through_compaction(api, kafka):
    eager = {"segment.bytes": 1, "min.cleanable.dirty.ratio": 0}
    topic = kafka.new_topic({"cleanup.policy": "compact"} | eager)
    kafka.append(topic, *[Record(b"x", key) for key in (b"a", b"b", b"b", b"b", b"c")])

    wait_until(lambda: api.get("ledger", "/", topic)["compacted"], "it is compacted")

    counts = {name: value for name, value in api.get("ledger", "/", topic).items() if value}
    expected = {"entered": 5, "waiting": 3, "compacted": 2, "balanced": True}
    assert counts == {"vhost": "/", "name": topic} | expected


def test_a_stream_that_takes_dead_letters_is_not_on_the_desk(host, channel):
    declare_with(channel, "log", queue_type="stream")
    declare_with(channel, "jobs", dead_letter_exchange="", dead_letter_routing_key="log")
    store(channel, "log", "x")

    assert host.get("dead-letters") == []
    assert not host.get("queues", "log")["is_dead_letter_queue"]


def test_topics_and_stream_policies_are_exported_and_imported(broker, new_broker):
    api, other = DescribedApi(broker), DescribedApi(new_broker().start())
    configs = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0.25}
    with Wire(broker) as kafka:
        topic = kafka.new_topic(configs | {"waybill.exchange": "amq.topic"}, partitions=3)
    policy = {"pattern": "", "definition": {"max-age": "1h"}, "apply-to": "streams"}
    api.put("policies", "/", "short", **policy)
    export = api.get("definitions", "/")

    reports = [target.post("definitions", "/", **export) for target in (other, api)]

    assert [report["skipped"] for report in reports] == [[], []]
    assert other.get("definitions", "/") == export
    assert other.get("streams") == api.get("streams")
    assert other.get("queues", "/", topic)["policy"] == "short"
