"""Exporting and importing definitions."""

import pytest

from support.described_api import DescribedApi


def reasons(report):
    return {(each["kind"], each["name"]): each["reason"] for each in report["skipped"]}


def test_an_export_makes_another_broker_the_same(api, new_broker):
    api.put("vhosts", "shop")
    api.put("users", "alice", password="secret", tags="management")
    api.put("permissions", "shop", "alice", configure="", write="", read=".*")
    api.put("exchanges", "shop", "orders", type="topic", durable=True)
    api.put("queues", "shop", "invoices", durable=True, arguments={"x-max-length": 5})
    api.put("queues", "shop", "invoices", "paused", paused=True)
    api.put("dead-letters", "shop", "invoices", "owner", owner="billing")
    api.post("bindings", "shop", "e", "orders", "q", "invoices", routing_key="*.paid")
    api.put("policies", "shop", "short", pattern="^inv", definition={"message-ttl": 1000})
    other = new_broker().start()

    report = DescribedApi(other).post("definitions", **api.get("definitions"))

    assert report["skipped"] == []
    assert DescribedApi(other).get("definitions") == api.get("definitions")
    queue = DescribedApi(other, "alice", "secret").get("queues", "shop", "invoices")
    assert (queue["paused"], queue["owner"], queue["policy"]) == (True, "billing", "short")


def test_one_hosts_export_leaves_out_what_is_private_and_fits_any_host(host, channel, queue):
    channel.queue_bind(queue, "amq.topic", "#")
    channel.queue_bind(channel.queue_declare("mine", exclusive=True).method.queue, "amq.topic", "#")
    export = host.get("definitions")
    host.api.put("vhosts", f"{host.name}-copy")

    host.api.post("definitions", f"{host.name}-copy", **export)

    assert [each["name"] for each in export["queues"]] == [queue]
    assert [each["destination"] for each in export["bindings"]] == [queue]
    assert host.api.get("definitions", f"{host.name}-copy") == export
    assert "names no vhost" in reasons(host.api.post("definitions", **export))["queue", queue]


def test_a_policy_keeps_the_keys_that_can_be_used(host):
    definition = {"ha-mode": "all", "ha-sync-mode": "automatic", "max-length": 7}

    report = host.post(
        "definitions", policies=[{"name": "ha", "pattern": "", "definition": definition}]
    )

    assert host.get("policies", "ha")["definition"] == {"max-length": 7}
    first, second = [each["reason"] for each in report["skipped"]]
    assert "'ha-mode'" in first
    assert "'ha-sync-mode'" in second


def test_a_bad_entry_is_reported_and_stops_no_other(host, queue):
    queues = [{"name": queue}, {"name": "typo", "durabel": True}, 7, {"name": "fine"}]

    report = host.post("definitions", queues=queues, qeueus=[{}], users=[{"name": "alice"}])

    skipped = reasons(report)
    assert "inequivalent arg 'durable'" in skipped.pop(("queue", queue))
    assert "durabel" in skipped.pop(("queue", "typo"))
    assert set(skipped) == {("queue", ""), ("section", "qeueus"), ("section", "users")}
    assert report["imported"]["queues"] == 1
    assert host.get("queues", "fine")["name"] == "fine"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "expected definitions"),
        (b'{"queues": [\r\n{"name": "a"},\r\n]}', "line 3"),
        (b'{"queues": [\n{"name": "gr\xf6\xdfe"}]}', "line 2"),
        (b'{"queues": [{"name": "a"}], "bindings": {}}', "'bindings'"),
        (b'{"queues": [{"name": "a", "vhost": "x"}, {"name": "a", "vhost": "y"}]}', "'vhost'"),
    ],
)
def test_a_bad_file_is_refused_whole_with_its_cause(host, content, cause):
    assert cause in host.refusal(400, "POST", "definitions", data=content)
    assert host.get("queues") == []


def test_ten_thousand_queues_are_imported_and_paged(host):
    names = [f"till-{number:05}" for number in range(10_000)]
    ends = {"source": "amq.direct", "destination_type": "queue"}
    queues = [{"name": name, "durable": True} for name in names]
    bindings = [ends | {"destination": name, "routing_key": name} for name in names]

    report = host.post("definitions", queues=queues, bindings=bindings)
    host.post("exchanges", "amq.direct", "publish", routing_key=names[7000], payload="late")

    assert (report["imported"]["queues"], report["imported"]["bindings"]) == (10_000, 10_000)
    page = host.get(
        "queues", page=1, page_size=2, sort="oldest_message_age_ms", sort_reverse="true"
    )
    assert [each["name"] for each in page["items"]] == [names[7000], names[0]]


def test_topic_permission_for_the_default_exchange_locks_nobody_out(api):
    subject = {"user": "root", "vhost": "/", "write": ".*", "read": ".*"}
    report = api.post(
        "definitions",
        users=[{"name": "root", "password": "secret"}],
        permissions=[subject | {"configure": ".*"}],
        topic_permissions=[subject | {"exchange": ""}],
    )

    assert reasons(report) == {}
    assert len(api.get("users", "root", "permissions")) == 1


def test_permission_is_left_out_with_a_topic_permission_that_cannot_be_used(api):
    subject = {"user": "sensors", "vhost": "/"}
    report = api.post(
        "definitions",
        users=[{"name": "sensors", "password": "secret"}],
        permissions=[subject | {"configure": "", "write": ".*", "read": ".*"}],
        topic_permissions=[subject | {"exchange": "amq.topic", "write": r"^\Qa.b\E", "read": ""}],
    )

    assert "every topic" in reasons(report)["permission", "sensors"]
    assert api.get("users", "sensors", "permissions") == []
