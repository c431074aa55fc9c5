"""What an operator sees of a cluster and does to it: the API, metrics, alerts and command line."""

import json

import pytest
from pika.exceptions import ConnectionClosedByBroker

from support.api import path
from support.broker import run_waybill
from support.cli import Waybill
from support.client import confirming_channel, connect, drain, send, texts
from support.cluster import Cluster
from support.described_api import DescribedApi as Api
from support.features import declare_with, store
from support.metrics import Scrape
from support.waiting import wait_until


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """For the tests that leave every node as it was."""
    with Cluster(tmp_path_factory.mktemp("steady")) as cluster:
        yield await_spare(cluster.start())


def await_spare(cluster):
    wait_until(lambda: view(cluster.awake[0])["can_lose_node"], "it can lose a node")
    return cluster


def view(node):
    return Api(node).get("cluster")


def entry_of(node, seen_from):
    return next(entry for entry in view(seen_from)["nodes"] if entry["name"] == node.node)


def rabbitmq_name(node):
    return f"waybill@{node.node}"


def check(node, name):
    return Api(node).send("GET", f"/api/health/checks/{name}").status_code


def refusal(node, method, *parts):
    response = Api(node).send(method, path("cluster", "nodes", *parts))
    return response.status_code, response.json()["reason"]


def fill(node, queue, *bodies, **arguments):
    with confirming_channel(node.url) as channel:
        declare_with(channel, queue, **arguments)
        store(channel, queue, *bodies)


def taken_from(node, queue):
    with confirming_channel(node.url) as channel:
        return texts(drain(channel, queue))


def clustering(node, queue):
    aspects = Api(node).get("guarantees", "/", queue)["aspects"]
    return next(aspect for aspect in aspects if aspect["aspect"] == "clustering")


def firing(node):
    return [(alert["kind"], alert["node"]) for alert in Api(node).get("alerts")["active"]]


def test_single_node_says_that_it_is_one_and_refuses_changes(broker):
    waybill = Waybill(broker)
    assert view(broker)["clustered"] is False
    assert "This is a single node" in waybill("cluster", "status")
    assert "--peers" in waybill.fails(6, "cluster", "add", "127.0.0.1:1")
    assert check(broker, "node-is-quorum-critical") == 200
    assert not [name for name in Scrape(broker).names if "cluster" in name or "journal" in name]

    broker.stop()
    result = run_waybill("cluster", "recover", "--data-dir", broker.data_dir)
    assert (result.returncode, "no cluster member's" in result.stderr) == (6, True)


def test_every_node_gives_the_same_picture(steady):
    leader, names = steady.leader(), [node.node for node in steady.nodes]
    for node in steady.nodes:
        seen = view(node)
        assert (seen["clustered"], seen["node"], seen["has_quorum"]) == (True, node.node, True)
        assert [entry["name"] for entry in seen["nodes"] if entry["ready"]] == names
        assert [entry["name"] for entry in seen["nodes"] if "/" in entry["leads"]] == [leader.node]
        directory, host = seen["journals"]
        assert (directory["vhost"], host["vhost"], host["leader"]) == (None, "/", leader.node)
        assert host["settled"]
        assert [member["node"] for member in host["members"] if member["voter"]] == names


def test_status_is_tables_for_people_and_the_api_for_scripts(steady):
    waybill = Waybill(steady.nodes[1])
    rows = [line.split() for line in waybill("cluster", "status").splitlines()]

    assert [row[0] for row in rows if row[1:2] == ["ready"]] == steady.peers.split(",")
    assert ["vhost", "/", steady.leader().node] in [row[:3] for row in rows]
    assert waybill.json("cluster", "status")["node"] == steady.nodes[1].node


def test_rabbitmqs_routes_name_the_nodes(steady):
    leader, follower = steady.leader(), steady.followers()[0]
    api, names = Api(follower), [rabbitmq_name(node) for node in steady.nodes]
    api.put("queues", "/", "kept", durable=True, node=names[2])
    api.put("queues", "/", "fleeting", durable=False)

    pids = [(node["name"], int(node["os_pid"])) for node in api.get("nodes") if node["disk_free"]]
    assert pids == [(rabbitmq_name(node), node.process.pid) for node in steady.nodes]
    assert api.get("overview")["node"] == rabbitmq_name(follower)
    assert api.get("cluster-name") == Api(leader).get("cluster-name")
    assert api.get("vhosts", "/")["cluster_state"] == dict.fromkeys(names, "running")
    kept, fleeting = (api.get("queues", "/", name) for name in ("kept", "fleeting"))
    assert (kept["node"], kept["leader"]) == (rabbitmq_name(leader), rabbitmq_name(leader))
    assert (kept["members"], kept["online"]) == (names, names)
    assert fleeting["members"] == [rabbitmq_name(leader)]
    assert api.get("healthchecks", "node", rabbitmq_name(leader)) == {"status": "ok"}
    assert api.get("aliveness-test", "/") == {"status": "ok"}
    for name in ["alarms", "virtual-hosts", "is-in-service", "node-is-quorum-critical"]:
        assert check(follower, name) == 200, name


def test_connection_is_seen_and_closed_through_another_node(steady):
    holder, other = steady.followers()
    api = Api(other)
    wait_until(lambda: api.get("connections") == [], "earlier clients have gone")
    connection = connect(holder.url)
    channel = connection.channel()
    declare_with(channel, "watched")
    channel.basic_consume("watched", print)

    (listed,) = api.get("connections")
    assert (listed["node"], listed["channels"]) == (rabbitmq_name(holder), 1)
    assert api.get("connections", listed["name"])["client_properties"]["product"].startswith("Pika")
    assert api.get("overview")["object_totals"]["connections"] == 1
    assert [it["node"] for it in api.get("channels")] == [rabbitmq_name(holder)]
    consumers = api.get("consumers") + api.get("queues", "/", "watched")["consumer_details"]
    assert [it["channel_details"]["connection_name"] for it in consumers] == [listed["name"]] * 2
    api.put("users", "ann", password="a-secret", tags="management")
    ann = Api(other, "ann", "a-secret")
    assert (ann.get("connections"), ann.get("overview")["object_totals"]["connections"]) == ([], 0)

    api.send("DELETE", path("connections", listed["name"]), headers={"X-Reason": "tidying up"})
    with pytest.raises(ConnectionClosedByBroker, match="tidying up"):
        wait_until(lambda: False, "it is closed", pause=connection.process_data_events)


def test_queue_has_rates_on_a_node_that_does_not_lead_it(steady):
    follower = steady.followers()[0]
    with confirming_channel(follower.url) as channel:
        declare_with(channel, "busy")

        def rate():
            store(channel, "busy", "x")
            stats = Api(follower).get("queues", "/", "busy")["message_stats"]
            return stats.get("publish_details", {}).get("rate")

        assert wait_until(rate, "it has a rate") > 0


def test_only_the_leader_has_a_hosts_series(steady):
    leader, followers = steady.leader(), steady.followers()
    fill(followers[0], "counted", "one", "two")
    of_leader, *of_followers = map(Scrape, [leader, *followers])

    assert of_leader.values("queue_messages_waiting", queue="counted") == [2]
    assert of_leader.values("journal_is_leader", vhost="/") == [1]
    assert of_leader.values("journal_spare_copies", vhost="/") == [1]
    assert len(of_leader.values("journal_follower_lag_batches", vhost="/")) == 2
    for seen in of_followers:
        assert seen.values("queue_messages_waiting") == seen.values("messages_waiting") == []
        assert seen.values("journal_is_leader", vhost="/") == [0]
        assert seen.values("journal_term", vhost="/") == of_leader.values("journal_term", vhost="/")
        assert seen.values("cluster_nodes_reachable") == [3]
        assert seen.values("cluster_has_quorum") == [1]
        assert seen.values("disk_room_bytes")[0] > 0


def test_guarantees_say_what_is_replicated(steady):
    node = steady.followers()[0]
    fill(node, "safe", "x")
    fill(node, "mixed", "x")
    with confirming_channel(node.url) as channel:
        send(channel, "mixed", "transient")
        channel.queue_declare("passing")

    wait_until(lambda: clustering(node, "safe")["level"] == "good", "all copies are caught up")
    assert "a confirm means synced on 2" in clustering(node, "safe")["finding"]
    for queue, cause in [("mixed", "50% of messages"), ("passing", "Only its leader has it")]:
        aspect = clustering(node, queue)
        assert (aspect["level"], cause in aspect["finding"]) == ("weak", True)


def test_changes_that_make_no_sense_are_refused_by_name(steady):
    node = steady.nodes[0]
    assert refusal(node, "PUT", "no-port")[0] == 400
    assert refusal(node, "DELETE", "127.0.0.1:1") == (404, "no node '127.0.0.1:1'")
    assert "peer address" in Waybill(node).fails(2, "cluster", "drain", "no-port")
    assert Api(node).send("PUT", path("cluster", "nodes", node.node)).status_code == 204


def test_losing_one_node_and_then_the_quorum(new_cluster):
    cluster = await_spare(new_cluster(alert_cluster="500ms").start())
    survivor, (first, second) = cluster.leader(), cluster.followers()
    fill(survivor, "orders", "x")

    first.kill()
    expected = [("node_missing", first.node), ("no_spare_copy", None)]
    wait_until(lambda: firing(survivor) == firing(second) == expected, "each alert comes once")
    assert "cannot be reached" in entry_of(first, second)["why_not_ready"]
    assert "cannot lose a node" in Waybill(second)("cluster", "status")
    assert "2 of its 3 copies are caught up" in clustering(second, "orders")["finding"]
    assert Api(second).get("nodes", rabbitmq_name(first))["running"] is False
    assert rabbitmq_name(first) not in Api(second).get("queues", "/", "orders")["online"]
    assert check(second, "node-is-quorum-critical") == 503
    assert "no majority" in Waybill(survivor).fails(6, "cluster", "remove", second.node)
    Api(survivor).put("cluster", "nodes", second.node, "drain")
    assert "can take clients" in Waybill(survivor).fails(6, "cluster", "drain", survivor.node)

    second.kill()
    wait_until(lambda: ("no_quorum", survivor.node) in firing(survivor), "it misses its quorum")
    status = Waybill(survivor).run("cluster", "status", code=10)
    assert b"There is no quorum" in status.stdout
    assert Scrape(survivor).values("cluster_has_quorum") == [0]
    assert (check(survivor, "virtual-hosts"), check(survivor, "is-in-service")) == (503, 503)
    for route in ["queues", "queues/%2F/orders", "ledger", "aliveness-test/%2F"]:
        assert Api(survivor).send("GET", f"/api/{route}").status_code == 503, route
    assert Api(survivor).get("overview")["node"] == rabbitmq_name(survivor)
    assert refusal(survivor, "DELETE", first.node)[0] == 503


def test_draining_moves_clients_leaders_and_alerts(cluster):
    leader, other = cluster.leader(), cluster.followers()[0]
    waybill = Waybill(other)
    fill(leader, "deep", "one", "two", alert_depth=2)
    (before,) = wait_until(lambda: waybill.json("alerts"), "another node lists the alert")
    client = connect(leader.url)

    draining = waybill.start("cluster", "drain", leader.node)
    with pytest.raises(ConnectionClosedByBroker):
        wait_until(lambda: False, "it is sent away", pause=client.process_data_events)
    assert draining.communicate()[0].decode() == f"Drained node {leader.node}.\n"
    entry = entry_of(leader, other)
    assert (entry["drained"], entry["ready"], entry["connections"]) == (True, False, 0)
    assert (entry["leads"], entry["leads_directory"]) == ([], False)

    def has_moved():
        ids = [alert["id"] for alert in Api(other).get("alerts")["active"]]
        return len(ids) == 1 and ids != [before["id"]]

    wait_until(has_moved, "the new leader alone has the alert")
    (ended,) = Api(other).get("alerts")["recent"]
    assert (ended["id"], ended["moved_to"]) == (before["id"], cluster.leader().node)

    waybill("cluster", "drain", "--undo", leader.node)
    assert leader.is_ready()
    acts = [(act["action"], act["target"]) for act in waybill.json("audit")]
    assert acts == [("node.undrain", leader.node), ("node.drain", leader.node)]


def test_replacing_the_leader_with_a_new_node(cluster):
    old, new = cluster.leader(), cluster.new_node()
    waybill = Waybill(old)
    fill(old, "orders", "kept")

    complaint = waybill.fails(11, "cluster", "add", new.node, "--timeout", "200ms")
    assert "the change stands" in complaint
    assert "cannot be reached" in complaint
    new.start(wait=False)
    assert waybill.json("cluster", "add", new.node)["done"] == "added"
    assert new.is_ready()

    code, shown = waybill.on_terminal("cluster", "remove", old.node, typed="n\n")
    assert (code, "nothing was changed" in shown) == (1, True)
    waybill("cluster", "remove", old.node)
    old.kill()
    rest = sorted(node.node for node in [*cluster.awake, new])
    for journal in view(new)["journals"]:
        assert sorted(member["node"] for member in journal["members"]) == rest
    assert taken_from(new, "orders") == ["kept"]


def test_removed_node_takes_no_clients_until_it_is_added_again(cluster):
    stayer, leaver = cluster.leader(), cluster.followers()[0]
    waybill = Waybill(stayer)
    waybill("cluster", "remove", leaver.node)
    assert "from 2 to 7 nodes" in waybill.fails(6, "cluster", "remove", stayer.node)
    leaver.stop()
    fill(stayer, "orders", "sent meanwhile")

    leaver.start(wait=False)
    wait_until(lambda: leaver.stdout, "it has started")
    wait_until(lambda: "not in the cluster" in leaver.http_get("/health/ready")[1], "it says why")
    waybill("cluster", "add", leaver.node)
    await_spare(cluster)
    assert taken_from(leaver, "orders") == ["sent meanwhile"]


def test_recovering_from_a_lost_majority(cluster):
    survivor = cluster.leader()
    fill(survivor, "orders", "one", "two")
    Api(survivor).put("users", "ann", password="a-secret", tags="monitoring")
    recover = ["cluster", "recover", "--data-dir", survivor.data_dir]
    assert "process" in Waybill(survivor).fails(1, *recover)
    for node in cluster.nodes:
        node.kill()

    code, shown = Waybill(survivor).on_terminal(*recover, typed="n\n")
    assert (code, "must be wiped" in shown) == (1, True)
    result = run_waybill(*recover, "--json")
    assert json.loads(result.stdout) == {"vhosts": [{"vhost": "/", "queues": 1, "messages": 2}]}

    del survivor.settings["peers"]
    survivor.start()
    assert Api(survivor, "ann", "a-secret").get("cluster")["clustered"] is False
    assert Api(survivor).get("queues", "/", "orders")["messages"] == 2

    survivor.stop()
    survivor.settings["peers"] = cluster.peers
    others = [node for node in cluster.nodes if node is not survivor]
    for node in others:
        node.wipe()
    cluster.start()
    assert taken_from(others[0], "orders") == ["one", "two"]


def test_check_advises_starting_a_damaged_member(cluster):
    node, body = cluster.leader(), "a body that is easy to find"
    fill(node, "orders", body, "another")
    node.stop()
    (log,) = [it for it in node.journal_dir.glob("*.log") if body.encode() in it.read_bytes()]
    log.write_bytes(log.read_bytes().replace(b"easy", b"hard"))

    result = node.check()
    assert (result.returncode, "start it: it is then sent a new copy" in result.stderr) == (1, True)
    assert "now a single node's" in node.check("--salvage").stdout
