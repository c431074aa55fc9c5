"""`/metrics`, the probes, the JSON log, and the files in `monitoring/`."""

import json
import re

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from outbox.database import Database, await_running
from support import ROOT
from support.api import Api
from support.client import confirming_channel, get, send
from support.cluster import Cluster
from support.features import await_status, declare_with, queue_and_dead_letters, reject_next, store
from support.kafka_wire import Wire, checked
from support.postgresql import PostgreSQL
from support.waiting import wait_until


def test_probes_need_no_login(broker):
    assert [broker.http_status(f"/health/{probe}") for probe in ("live", "ready")] == [200, 200]


def test_figures_follow_the_traffic(broker, channel, scrape):
    queue, dead = queue_and_dead_letters(channel)
    store(channel, queue, "one", "two", "three", "four")
    send(channel, "nowhere", "x")
    get(channel, queue, auto_ack=True)
    reject_next(channel, queue)
    get(channel, queue)
    await_status(channel, dead, waiting=1)
    assert Api(broker, "guest", "wrong").send("GET", "/api/queues").status_code == 401

    seen = scrape(broker)
    of_queue = {"messages_waiting": 1, "messages_in_flight": 1, "messages_entered_total": 4}
    for name, expected in (of_queue | {"body_bytes": 9}).items():
        assert seen.values(f"queue_{name}", vhost="/", queue=queue) == [expected]
    assert seen.values("queue_messages_removed_total", queue=queue) == [1, 1]
    assert seen.values("queue_messages_removed_total", reason="dead_lettered") == [1]
    assert seen.values("queue_dead_letters", queue=dead) == [1]
    assert seen.values("messages_published_total") == [5]
    assert seen.values("messages_unroutable_total") == [1]
    assert seen.values("connections", protocol="AMQP 0-9-1") == [1]
    assert seen.values("login_failures_total") == [1]
    (resident_bytes,) = seen.values("process_resident_memory_bytes")
    assert 0.5 < resident_bytes / broker.memory_bytes("VmRSS") < 2


def stream_with_a_lagging_group(broker):
    with Wire(broker) as kafka:
        topic = kafka.new_topic({"waybill.exchange": "missing"}, partitions=2)
        kafka.append(topic, b"one", b"two", b"three")
        kafka.append(topic, b"four", partition=1)
        checked(kafka.commit_offset("billing", topic, 1))
    return topic


def test_streams_and_groups_have_series_but_none_for_a_partition(broker, api, scrape):
    topic = stream_with_a_lagging_group(broker)

    seen = scrape(broker)
    assert seen.values("stream_records", vhost="/", queue=topic) == [4]
    assert seen.values("stream_bytes") == [api.get("streams", "/", topic)["size_bytes"]]
    assert seen.values("stream_forward_lag_records") == [4]
    assert seen.values("group_lag_records", vhost="/", group="billing", queue=topic) == [2]
    assert seen.values("group_members", group="billing") == [0]


def test_any_name_stays_a_label_in_both_formats(broker, api, channel, scrape):
    name = 'a"} 1\\n é'
    declare_with(channel, name)
    assert scrape(broker).values("queue_consumers", queue=name) == [0]

    response = api.send("GET", "/metrics", headers={"Accept": "application/openmetrics-text"})
    assert response.headers["Content-Type"].startswith("application/openmetrics-text")
    families = text_string_to_metric_families(response.text)
    assert name in {sample.labels.get("queue") for each in families for sample in each.samples}


def test_series_for_each_queue_can_be_turned_off(new_broker, scrape):
    broker = new_broker(metrics_queues="none").start()
    stream_with_a_lagging_group(broker)

    seen = scrape(broker)
    assert (seen.values("queues"), seen.values("queue_consumers")) == ([1], [])
    assert not [name for name in seen.names if name.startswith(("waybill_stream", "waybill_group"))]


def test_dashboard_rules_and_manual_name_what_is_served(broker, api, channel, scrape, tmp_path):
    queue, dead = queue_and_dead_letters(channel)
    store(channel, queue, "x")
    reject_next(channel, queue)
    await_status(channel, dead, waiting=1)
    api.put("queues", "/", queue, "paused", paused=True)
    stream_with_a_lagging_group(broker)
    with PostgreSQL() as server:
        database = Database(server)
        database.init()
        with Cluster(tmp_path / "cluster", outbox_url=database.url) as cluster:
            await_running(leader := cluster.start().leader())
            served = scrape(broker).names | scrape(leader).names

    for file in ["alerts.yml", "grafana-dashboard.json"]:
        named = set(re.findall(r"waybill_\w+", (ROOT / "monitoring" / file).read_text()))
        assert len(named) > 10
        assert named <= served
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert not [name for name in served if f"`{name.removeprefix('waybill_')}`" not in manual]


def test_json_log_is_one_object_on_each_line(new_broker):
    broker = new_broker(log_format="json", alert_depth=1, service_host="from kubernetes").start()
    name = 'say "hi"\x1b'
    with confirming_channel(broker.url) as channel:
        declare_with(channel, name)
        store(channel, name, "x")
    wait_until(lambda: "alert firing" in broker.stderr, "the alert is logged")
    second_start = broker.start_and_fail()
    broker.stop()

    lines = [*map(json.loads, (broker.stdout + broker.stderr + second_start).splitlines())]
    assert all({"timestamp", "level", "message"} <= line.keys() for line in lines)
    assert f"amqp://127.0.0.1:{broker.amqp_port}" in lines[0]["listeners"]
    assert [line["queue"] for line in lines if line.get("kind") == "depth"] == [name]
    assert lines[-1]["level"] == "ERROR"
