"""All protocols at once on three nodes, through kills, for long enough to show a leak."""

import contextlib
import logging
import random
import time

import pytest

from soak import torrent
from soak.levels import Level, growth, longest_reign
from support import MIB
from support.api import Api, path
from support.cluster import Cluster
from support.faults import checker
from support.faults.network import PASSWORD, USER
from support.faults.workload import Workload
from support.waiting import wait_until
from transports.certificates import make_authority

ROUND_SECONDS = 30
DOWN_SECONDS = 3
# An engine lives for one term, so the leader is spared after this share of the run.
STORMY_SHARE = 0.6
MAX_PEAK_BYTES = 256 * MIB
MAX_GROWTH = {"memory_bytes": 16 * MIB, "handles": 16}
# A reading in the middle of a large burst would pass for a leak, unless a term has many others.
REDIS_BACKLOG_BYTES = 4 * MIB
ONE_TERM_REDIS_BACKLOG_BYTES = 32 * MIB


@pytest.fixture
def minutes(pytestconfig):
    return pytestconfig.getoption("soak_minutes", None) or pytest.skip("scripts/soak runs it")


@pytest.fixture
def is_one_term(pytestconfig):
    return pytestconfig.getoption("one_term", False)


@pytest.fixture
def cluster(minutes, is_one_term, tmp_path, caplog):
    for library in ("pika", "stomp.py"):
        caplog.set_level(logging.CRITICAL, library)
    server = make_authority(tmp_path).sign_server()
    settings = {"user": USER, "password": PASSWORD, "tls_cert": server.cert, "tls_key": server.key}
    burst_bytes = ONE_TERM_REDIS_BACKLOG_BYTES if is_one_term else REDIS_BACKLOG_BYTES
    with Cluster(tmp_path, redis_max_backlog_bytes=burst_bytes, **settings) as cluster:
        yield cluster.start()


@pytest.mark.timeout(0)
def test_the_ledger_balances_and_memory_handles_and_disk_stay_level(
    cluster, minutes, is_one_term, pytestconfig, tmp_path
):
    seed = pytestconfig.getoption("fault_seed")
    print(f"--fault-seed {seed}")
    soak = Soak(cluster, seed)

    with (
        Workload(cluster.nodes, seed, with_all_protocols=True) as workload,
        torrent.Torrent(cluster.nodes, seed) as bulk,
    ):
        try:
            workload.start()
            soak.run(minutes, 0 if is_one_term else STORMY_SHARE, workload, bulk)
            ledger = workload.drain()
            confirmed, lost = bulk.drain()
        finally:
            workload.history.write(tmp_path / "history")

    attempts = len(workload.history.attempts)
    print(f"{attempts} messages on all protocols, and {confirmed} hot and slow ones")
    findings = {name: found[:10] for name, found in checker.anomalies(workload.history).items()}
    findings |= {
        "lost from the hot and the slow queue": lost,
        "undrained": [row for row in ledger if not row["acknowledged"] == row["entered"] > 0],
        "unbalanced": [row for row in soak.ask("ledger") if not row["balanced"]],
        "not level": list(soak.leaks()),
    }
    for node in cluster.nodes:
        node.stop()
    findings["damaged"] = [it for node in cluster.nodes if (it := node.check()).returncode]
    assert {name: found for name, found in findings.items() if found} == {}
    assert any("redis_max_backlog_bytes" in node.stderr for node in cluster.nodes)


class Soak:
    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        # A restart would hide a leak, so this one is only ever frozen.
        self.survivor = cluster.nodes[0]
        self.api = Api(self.survivor, USER, PASSWORD)
        self.levels = {node: [] for node in cluster.nodes}
        self.acknowledged = dict.fromkeys((torrent.HOT, torrent.SLOW), 0)
        for queue in self.acknowledged:
            self.api.put("queues", "/", queue, durable=True)
        self.api.post("bindings", "/", "e", "amq.topic", "q", torrent.HOT, routing_key=torrent.HOT)

    def run(self, minutes, stormy_share, workload, bulk):
        # The XMPP clients share an account, so a late first login would end the others' sessions.
        assert workload.await_everybody("at the start")
        began = time.monotonic()
        while (now := time.monotonic()) < began + 60 * minutes:
            minute = (now - began) / 60
            fault = self.strike(spares_leader=minute >= stormy_share * minutes)
            workload.await_everybody(f"after minute {minute:.1f}")
            assert list(checker.no_progress(workload.history)) == []
            time.sleep(max(0, now + ROUND_SECONDS - time.monotonic()))
            bulk.check()
            hot = self.check_flow(minute)
            for node, levels in self.levels.items():
                levels.append(self.settled_level(node))
            latest = (levels[-1] for levels in self.levels.values())
            print(f"{minute:4.1f} {fault}, {hot} hot", *latest, sep=" | ")

    def strike(self, spares_leader):
        leader = self.cluster.leader()
        others = [node for node in self.cluster.nodes if node is not leader]
        victim = self.random.choice(others if spares_leader else [leader, leader, *others])
        with (frozen if victim is self.survivor else killed)(victim):
            time.sleep(DOWN_SECONDS)
        self.cluster.wait_ready()
        what = "froze" if victim is self.survivor else "killed"
        return f"{what} {'the leader' if victim is leader else 'a follower'}"

    def check_flow(self, minute):
        """Returns how many messages have left the hot queue in this round."""
        rows = {queue: self.ask("ledger", "/", queue) for queue in self.acknowledged}
        hot, slow = (row["acknowledged"] - self.acknowledged[queue] for queue, row in rows.items())
        self.acknowledged = {queue: row["acknowledged"] for queue, row in rows.items()}
        offered = torrent.PER_SECOND * ROUND_SECONDS
        assert hot > offered / 4 > rows[torrent.HOT]["waiting"], rows
        assert slow > 0 or 60 * minute < torrent.SLOW_LAG_SECONDS, rows
        return hot

    def settled_level(self, node):
        """Compaction takes a few seconds to catch up with the load."""

        def measure():
            live_bytes = sum(queue["message_bytes"] for queue in self.ask("queues"))
            return Level.of(node, node is self.cluster.leader(), live_bytes)

        def if_settled():
            return (level := measure()).is_within_its_disk and level

        return wait_until(
            if_settled, lambda: f"{node.node} frees its disk: {measure()}", pause=rest
        )

    def ask(self, *parts):
        """There is no answer during an election."""
        response = wait_until(lambda: self.api.send("GET", path(*parts)), parts, pause=rest)
        return response.json()

    def leaks(self):
        peak_bytes = max(level.peak_bytes for it in self.levels.values() for level in it)
        print(f"No node has had more than {peak_bytes // MIB} MiB")
        if peak_bytes > MAX_PEAK_BYTES:
            yield f"a peak of {peak_bytes} bytes"
        watched = {
            "The node that was never killed, as a follower": [
                level for level in self.levels[self.survivor] if not level.leads
            ],
            "The leader that led the longest": longest_reign(self.levels.values()),
        }
        for who, levels in watched.items():
            grown = {field: growth(levels, field) for field in MAX_GROWTH}
            print(finding := f"{who}, has grown by {grown} in {len(levels)} rounds")
            if any(grown[field] > most for field, most in MAX_GROWTH.items()):
                yield finding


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


def rest(_seconds):
    time.sleep(0.5)
