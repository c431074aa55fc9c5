"""Nodes that come back without their data, with damage, or from a backup."""

import shutil

import pytest
from pika.exceptions import ConnectionClosedByBroker

from cluster.stock import QUEUE, put, take_all, url_of, why_unready
from support.api import Api
from support.broker import run_waybill
from support.client import Consumer, confirming_channel
from support.waiting import wait_until

BODIES = [f"order {number:03} " * 20 for number in range(20)]
# They fill several logs, and most are not kept in memory.
LARGE_BODIES = [f"<{number:03}>" + "x" * 10_000 for number in range(400)]


def flip_a_bit_of_a_message(node, body=BODIES[10]):
    logs = sorted(node.journal_dir.glob("*.log"))
    with next(log for log in logs if body.encode() in log.read_bytes()).open("r+b") as log:
        log.seek(log.read().index(body.encode()))
        log.write(bytes([body.encode()[0] ^ 4]))


def await_checkpoint(node):
    """Then a start reads only the last log."""
    last = max(node.journal_dir.glob("*.log")).stat().st_mtime
    checkpoint = node.journal_dir / "checkpoint"
    wait_until(lambda: checkpoint.stat().st_mtime > last, "there is a checkpoint")


def lose_the_ballot(node):
    (node.journal_dir / "ballot").unlink()


def lose_the_checkpoint(node):
    (node.journal_dir / "checkpoint").unlink()


def wipe(node):
    node.wipe()


def only_copy_of(cluster, node):
    """What the node has once it is alone."""
    for each in cluster.awake:
        each.stop() if each is node else each.kill()
    recovered = run_waybill("cluster", "recover", "--data-dir", node.data_dir, "--yes")
    assert recovered.returncode == 0, recovered
    node.settings = {}
    return take_all(node.start())


@pytest.mark.parametrize(
    "harm", [wipe, flip_a_bit_of_a_message, lose_the_ballot, lose_the_checkpoint]
)
def test_harmed_node_is_sent_a_new_copy(cluster, harm):
    victim = cluster.leader()
    put(victim, *BODIES)
    victim.stop()
    harm(victim)

    cluster.start()
    assert "has a copy of vhost '/'" in victim.stderr_since_start
    assert only_copy_of(cluster, victim) == BODIES


def test_leader_that_meets_damage_hands_over_and_is_repaired(cluster):
    victim, (near, _) = cluster.leader(), cluster.followers()
    put(victim, *LARGE_BODIES)
    await_checkpoint(victim)
    flip_a_bit_of_a_message(victim, LARGE_BODIES[80])
    with pytest.raises(ConnectionClosedByBroker), confirming_channel(near.url) as channel:
        Consumer(channel, QUEUE).take(len(LARGE_BODIES))

    wait_until(lambda: "has a copy of vhost '/'" in victim.stderr, "it is replaced")
    cluster.wait_ready()
    assert only_copy_of(cluster, victim) == LARGE_BODIES


def test_damaged_leader_keeps_its_vote_until_a_wiped_node_has_one(cluster):
    victim, (wiped, sound) = cluster.leader(), cluster.followers()
    put(victim, *LARGE_BODIES)
    await_checkpoint(victim)
    flip_a_bit_of_a_message(victim, LARGE_BODIES[80])
    wiped.kill()
    wiped.wipe()

    wiped.start(wait=False)
    wait_until(lambda: "has a copy of vhost '/'" in victim.stderr, "both are replaced")
    cluster.wait_ready()
    assert take_all(sound) == LARGE_BODIES


def test_damaged_single_node_is_not_shared(new_broker, new_cluster):
    single = new_broker().start()
    put(single, *LARGE_BODIES)
    single.stop()
    flip_a_bit_of_a_message(single, LARGE_BODIES[80])
    new_cluster(grown_from=single).start(wait=False)
    wait_until(lambda: not single.running, "it refuses")
    assert "waybill check --salvage" in single.stderr


def test_node_whose_disk_was_rolled_back_is_noticed(cluster, tmp_path):
    leader, (victim, other) = cluster.leader(), cluster.followers()
    victim.stop()
    shutil.copytree(victim.data_dir, tmp_path / "old")
    cluster.start()
    other.pause()
    put(leader, *BODIES)
    other.resume()
    victim.kill()
    victim.wipe()
    shutil.copytree(tmp_path / "old", victim.data_dir)

    victim.start(wait=False)
    wait_until(lambda: "has a copy of vhost '/'" in victim.stderr_since_start, "it is replaced")
    assert "lacks batches that this node has acknowledged" in victim.stderr_since_start


def test_two_empty_nodes_do_not_outvote_the_one_with_the_messages(cluster):
    first, second, keeper = cluster.nodes
    put(keeper, *BODIES)
    # A trace waits until this node's own disk has all that is confirmed.
    Api(keeper).get("trace", "/", "anything")
    for node in (first, second):
        node.kill()
        node.wipe()
    cluster.start(wait=False)
    for node in (first, second):
        wait_until(
            lambda node=node: f"with node {keeper.node}" in node.stderr_since_start, "in touch"
        )
    wait_until(lambda: all(map(why_unready, cluster.nodes)), "no node is ready")

    keeper.stop()
    recovered = run_waybill("cluster", "recover", "--data-dir", keeper.data_dir, "--yes")
    assert recovered.returncode == 0, recovered
    for node in (first, second):
        assert "sharing" not in node.stderr_since_start
        node.kill()
        node.wipe()
    cluster.start()
    assert take_all(first) == BODIES


def test_backup_from_a_follower_restores_to_a_single_node(cluster, new_broker, tmp_path):
    near, far = cluster.followers()
    Api(near).put("vhosts", "shop")
    put(near, *BODIES)
    put(near, "in the shop", url=url_of(near, "shop"))
    taken = run_waybill("backup", tmp_path / "backup", "--url", Api(far).base)
    assert taken.returncode == 0, taken

    single = new_broker()
    restored = run_waybill("restore", tmp_path / "backup", "--data-dir", single.data_dir)
    assert restored.returncode == 0, restored
    assert take_all(single.start()) == BODIES
    assert take_all(single, url_of(single, "shop")) == ["in the shop"]
