"""How nodes find one another, and what keeps strangers and wrong data out."""

import socket

import pytest
from pika.exceptions import AMQPConnectionError

from cluster.stock import put, take_all, url_of, why_unready
from support.api import Api
from support.broker import run_waybill
from support.client import connect
from support.waiting import wait_until
from transports.certificates import make_authority

THREE = "127.0.0.1:1,127.0.0.1:2,127.0.0.1:3"


def await_log(node, phrase):
    wait_until(lambda: phrase in node.stderr, f"the log says {phrase!r}")


@pytest.mark.parametrize("size", [3, 5])
def test_what_goes_in_at_one_node_comes_out_at_any_other(new_cluster, size):
    cluster = new_cluster(size).start()
    for source, target in zip(cluster.nodes, cluster.nodes[1:] + cluster.nodes[:1], strict=True):
        put(source, source.node)
        assert take_all(target) == [source.node]


def test_new_cluster_waits_for_all_its_nodes_and_says_so(new_cluster):
    cluster = new_cluster()
    first, second, _ = cluster.nodes
    first.start(wait=False)
    second.start(wait=False)
    await_log(first, f"in touch with node {second.node}")
    assert "once all its nodes are up" in why_unready(first)

    cluster.start()
    assert cluster.leader() is first


def test_single_node_grows_into_a_cluster_with_all_that_it_has(new_broker, new_cluster):
    single = new_broker().start()
    for vhost in ("shop", "empty"):
        Api(single).put("vhosts", vhost)
    Api(single).put("users", "ann", password="secret", tags="")
    Api(single).put("permissions", "shop", "ann", configure=".*", write=".*", read=".*")
    put(single, "in the default")
    put(single, "in the shop", url=url_of(single, "shop"))
    single.stop()

    cluster = new_cluster(grown_from=single).start()
    single.kill()
    other = cluster.leader()
    assert take_all(other) == ["in the default"]
    cluster.leader("shop")
    assert take_all(other, url_of(other, "shop", "ann", "secret")) == ["in the shop"]
    assert cluster.leader("empty") is not single


def test_node_whose_cluster_never_formed_can_be_alone_again(new_broker, new_cluster):
    single = new_broker().start()
    put(single, "mine")
    single.stop()
    new_cluster(grown_from=single)
    single.start(wait=False)
    wait_until(lambda: "once all its nodes are up" in why_unready(single), "it waits")
    single.stop()

    single.settings = {}
    assert take_all(single.start()) == ["mine"]


def test_node_with_data_of_its_own_is_not_overwritten(cluster):
    leader, (stranger, other) = cluster.leader(), cluster.followers()
    put(leader, "the cluster's")
    stranger.kill()
    stranger.wipe()
    settings, stranger.settings = stranger.settings, {}
    put(stranger.start(), "its own")
    stranger.stop()
    stranger.settings = settings
    stranger.start(wait=False)
    wait_until(lambda: "has other data for vhost '/'" in why_unready(stranger), "it is noticed")
    assert take_all(other) == ["the cluster's"]

    stranger.stop()
    assert (
        run_waybill("cluster", "recover", "--data-dir", stranger.data_dir, "--yes").returncode == 0
    )
    stranger.settings = {}
    assert take_all(stranger.start()) == ["its own"]


def test_member_is_not_started_alone(cluster):
    node = cluster.nodes[1]
    node.stop()
    node.settings = {}
    assert "waybill cluster recover" in node.start_and_fail()


def test_node_with_another_secret_is_kept_out(cluster):
    first, _, third = cluster.nodes
    third.stop()
    third.settings |= {"cluster_secret": "not what the others know"}
    third.start(wait=False)
    await_log(first, "different secrets")
    with pytest.raises(AMQPConnectionError, match=r"320.*majority"):
        connect(third.url)
    assert "what the others know" not in first.stderr + third.stderr + third.stdout


def test_garbage_on_the_peer_port_harms_nobody(cluster):
    leader = cluster.leader()
    host, port = leader.node.split(":")
    with socket.create_connection((host, port)) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n" * 20)
        await_log(leader, "not the cluster port of a Waybill node")
    put(leader, "still here")
    assert take_all(cluster.nodes[1]) == ["still here"]


def test_nodes_with_certificates_speak_tls_and_refuse_one_without(new_cluster, tmp_path):
    server = make_authority(tmp_path).sign_server()
    cluster = new_cluster(tls_cert=server.cert, tls_key=server.key).start()
    first, second, third = cluster.nodes
    put(second, "sealed")
    assert take_all(third) == ["sealed"]

    third.stop()
    third.settings = {key: value for key, value in third.settings.items() if "tls" not in key}
    third.start(wait=False)
    await_log(first, "all must, or none")


def test_node_finds_itself_by_a_setting(new_cluster):
    cluster = new_cluster()
    names = [node.node.replace("127.0.0.1", "localhost") for node in cluster.nodes]
    for node, name in zip(cluster.nodes, names, strict=True):
        node.settings |= {"node": name.upper(), "peers": " , ".join(names) + ","}
    cluster.start()
    assert f"as {names[1]};" in cluster.nodes[1].stdout


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"peers": THREE}, "WAYBILL_CLUSTER_SECRET"),
        ({"peers": "a:1,b:2", "cluster_secret": "s"}, "three or five"),
        ({"peers": "a:1,b:2,A:1", "cluster_secret": "s"}, "lists a:1 twice"),
        ({"peers": "a,b,c", "cluster_secret": "s"}, "10.0.0.1:25672"),
        ({"peers": THREE, "cluster_secret": "s"}, "none of `peers` is an address of this machine"),
        ({"peers": THREE, "cluster_secret": "s", "node": "d:4"}, "`node` must be one of `peers`"),
        ({"node": "a:1"}, "`node` needs `peers`"),
    ],
)
def test_settings_that_make_no_cluster_are_refused(tmp_path, settings, complaint):
    result = run_waybill("serve", "--data-dir", tmp_path / "data", **settings)
    assert (result.returncode > 0, complaint in result.stderr) == (True, True), result
