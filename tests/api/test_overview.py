"""The overview, the node and the health checks."""

import pytest

from support.api import path
from support.client import confirming_channel, get, send
from support.described_api import DescribedApi
from support.waiting import wait_until


def test_the_overview_counts_and_keeps_samples(broker, api):
    def overview():
        return api.get(
            "overview", lengths_age=60, lengths_incr=1, msg_rates_age=60, msg_rates_incr=1
        )

    def depths():
        return [
            each["sample"] for each in overview()["queue_totals"]["messages_details"]["samples"]
        ]

    wait_until(lambda: len(depths()) > 1, "the empty broker has been sampled")
    with confirming_channel(broker.url) as channel:
        channel.queue_declare("jobs")
        send(channel, "jobs", "one", "two", "three")
        send(channel, "nowhere", "lost")
        get(channel, "jobs", auto_ack=True)

        shown = overview()
        stats, totals = shown["message_stats"], shown["object_totals"]
        assert [stats[name] for name in ["publish", "deliver_get", "drop_unroutable"]] == [4, 1, 1]
        assert stats["publish_details"]["rate"] > 0
        assert [totals[name] for name in ["connections", "channels", "queues"]] == [1, 1, 1]
        assert totals["exchanges"] == len(api.get("exchanges"))
    assert 0 < shown["disk"]["room_bytes"] < shown["disk"]["total_bytes"]
    wait_until(lambda: depths()[0] == 2, "the messages have been sampled")
    assert depths()[-1] == 0


def test_nservicebus_finds_what_it_asks_for_before_it_starts(host):
    version = tuple(map(int, host.api.get("overview")["rabbitmq_version"].split(".")))
    flags = {flag["name"]: flag["state"] for flag in host.api.get("feature-flags")}

    assert version >= (3, 10)
    assert flags["stream_queue"] == flags["quorum_queue"] == "enabled"


def test_there_is_one_node(host, shared_broker):
    [node] = host.api.get("nodes")

    assert node["os_pid"] == str(shared_broker.process.pid)
    assert host.api.get("nodes", node["name"])["name"] == host.api.get("cluster-name")["name"]
    assert host.api.send("GET", path("nodes", "rabbit@elsewhere")).status_code == 404


@pytest.mark.parametrize(
    ("check", "status"),
    [
        ("alarms", 200),
        ("virtual-hosts", 200),
        ("port-listener/{port}", 200),
        ("port-listener/1", 503),
        ("port-listener/x", 400),
        ("protocol-listener/amqp091,mqtt", 200),
        ("protocol-listener/amqp,amqps", 503),
        ("node-is-quorum-critical", 200),
    ],
)
def test_health_checks(host, shared_broker, check, status):
    route = "/api/health/checks/" + check.format(port=shared_broker.amqp_port)

    assert host.api.send("GET", route).status_code == status


def test_a_disk_without_room_is_an_alarm(new_broker):
    api = DescribedApi(new_broker(disk_reserve_bytes=1 << 50).start())

    response = api.send("GET", "/api/health/checks/alarms")

    assert (response.status_code, response.json()["status"]) == (503, "failed")
    assert api.get("nodes")[0]["disk_free_alarm"]
