"""All protocols at once on three nodes, through kills, for long enough to show a leak."""

import contextlib
import logging
import random
import time

import pytest

from soak.levels import Level, growth
from soak.torrent import HOT, SLOW, Torrent
from support import MIB
from support.api import Api
from support.cluster import Cluster
from support.faults import checker
from support.faults.network import PASSWORD, USER
from support.faults.workload import Workload
from support.waiting import wait_until
from transports.certificates import make_authority

ROUND_SECONDS = 30
DOWN_SECONDS = 3
MAX_MEMORY_BYTES = 256 * MIB
MAX_GROWTH = {"memory_bytes": 16 * MIB, "handles": 16}


@pytest.fixture
def minutes(pytestconfig):
    return pytestconfig.getoption("soak_minutes", None) or pytest.skip("scripts/soak runs it")


@pytest.fixture
def cluster(minutes, tmp_path, caplog):
    for library in ("pika", "stomp.py"):
        caplog.set_level(logging.CRITICAL, library)
    server = make_authority(tmp_path).sign_server()
    settings = {"user": USER, "password": PASSWORD, "tls_cert": server.cert, "tls_key": server.key}
    with Cluster(tmp_path, **settings) as cluster:
        yield cluster.start()


@pytest.mark.timeout(0)
def test_the_ledger_balances_and_memory_handles_and_disk_stay_level(cluster, minutes, pytestconfig):
    seed = pytestconfig.getoption("fault_seed")
    print(f"--fault-seed {seed}")
    # A restart would hide a leak, so this one is only ever frozen.
    survivor, chance = cluster.nodes[0], random.Random(seed)
    api = Api(survivor, USER, PASSWORD)
    for queue in (HOT, SLOW):
        api.put("queues", "/", queue, durable=True)
    levels = {node: [] for node in cluster.nodes}

    with (
        Workload(cluster.nodes, seed, with_all_protocols=True) as workload,
        Torrent(cluster.nodes, seed) as torrent,
    ):
        workload.start()
        began = time.monotonic()
        while (now := time.monotonic()) < began + 60 * minutes:
            minute, leader = (now - began) / 60, cluster.leader()
            victim = chance.choice([leader, *cluster.nodes])
            with (frozen if victim is survivor else killed)(victim):
                time.sleep(DOWN_SECONDS)
            cluster.wait_ready()
            assert workload.await_everybody(f"after minute {minute:.1f}"), "some clients are stuck"
            time.sleep(max(0, now + ROUND_SECONDS - time.monotonic()))
            for node in cluster.nodes:
                levels[node].append(settled_level(node, minute, api))
            what = "froze" if victim is survivor else "killed"
            whom = "the leader" if victim is leader else "a follower"
            print(f"{minute:4.1f} {what} {whom}:", *(it[-1] for it in levels.values()), sep=" | ")
        ledger = workload.drain()
        confirmed, lost = torrent.drain()

    history = workload.history
    print(f"{len(history.attempts)} messages on all protocols, and {confirmed} hot and slow ones")
    assert {name: found[:10] for name, found in checker.anomalies(history).items()} == {}
    assert (lost, confirmed > 0) == ([], True)
    assert all(row["acknowledged"] == row["entered"] > 0 for row in ledger), ledger
    assert [row for row in api.get("ledger") if not row["balanced"]] == []
    assert max(level.memory_bytes for it in levels.values() for level in it) < MAX_MEMORY_BYTES
    grown = {field: growth(levels[survivor], field) for field in MAX_GROWTH}
    print(f"The node that was never killed has grown by {grown}")
    assert all(grown[field] <= most for field, most in MAX_GROWTH.items())
    for node in cluster.nodes:
        node.stop()
    assert [node.check().returncode for node in cluster.nodes] == [0, 0, 0]


@contextlib.contextmanager
def killed(node):
    node.kill()
    yield
    node.start(wait=False)


@contextlib.contextmanager
def frozen(node):
    node.pause()
    yield
    node.resume()


def settled_level(node, minute, api):
    """Compaction takes a few seconds to catch up with the load."""

    def measure():
        live_bytes = sum(queue["message_bytes"] for queue in api.get("queues"))
        return Level.of(node, minute, live_bytes)

    def if_settled():
        return (level := measure()).is_within_its_disk and level

    return wait_until(if_settled, lambda: f"{node.node} frees its disk: {measure()}", pause=rest)


def rest(_seconds):
    time.sleep(0.5)
