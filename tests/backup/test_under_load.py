"""A backup of a broker that is committing, dead-lettering and compacting."""

import itertools
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from support import KIB
from support.api import Api
from support.broker import BINARY, environment, run_waybill
from support.client import confirming_channel, connect, drain, get
from support.features import dead_letters_to, declare_with, store, transactional
from support.waiting import PATIENCE_SECONDS, wait_until

ACCOUNTED = ("inbox", "booked", "dead")


class Load:
    """Each number is in exactly one of the accounted queues at any moment."""

    def __init__(self, url):
        self.url = url
        self.confirmed = 0
        self.stopping = threading.Event()

    def send(self):
        with confirming_channel(self.url) as channel:
            while not self.stopping.is_set():
                store(channel, "inbox", str(self.confirmed))
                self.confirmed += 1

    def book(self):
        with connect(self.url) as connection:
            channel = transactional(connection)
            while not self.stopping.is_set():
                if message := get(channel, "inbox"):
                    if int(message.text) % 5 == 0:
                        channel.basic_reject(message.tag, requeue=False)
                    else:
                        store(channel, "booked", message.body)
                        channel.basic_ack(message.tag)
                    channel.tx_commit()

    def churn(self):
        """Leaves the logs nearly empty, so that they are compacted."""
        with confirming_channel(self.url) as channel:
            while not self.stopping.wait(0.005):
                store(channel, "churn", bytes(64 * KIB))
                get(channel, "churn", auto_ack=True)


def test_backup_restores_to_a_ledger_that_balances(new_broker, tmp_path):
    # Without history, the segments that the backup needs would be reused at once.
    broker = new_broker(history_bytes=0, login_timeout="100s").start()
    with confirming_channel(broker.url) as channel:
        declare_with(channel, "inbox", **dead_letters_to("dead"))
        for queue in ("booked", "dead", "churn"):
            declare_with(channel, queue)

    def packs():
        return set(broker.journal_dir.glob("*.pack"))

    load = Load(broker.url)
    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(job) for job in (load.send, load.book, load.churn)]
        try:
            wait_until(lambda: packs() and load.confirmed > 100, "a compaction has happened")
            promised = load.confirmed
            command = [BINARY, "backup", "-", "--url", Api(broker).base]
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment({})) as backup:
                archive = backup.stdout.read(512)
                earlier, confirmed = packs(), load.confirmed
                wait_until(
                    lambda: packs() - earlier and load.confirmed > confirmed + 100,
                    "the broker has gone on, and compacted, while the download is held up",
                )
                archive += backup.stdout.read()
                assert backup.wait(PATIENCE_SECONDS) == 0
        finally:
            load.stopping.set()
        for job in jobs:
            job.result()

    (tmp_path / "backup.tar").write_bytes(archive)
    copy = new_broker()
    restore = run_waybill("restore", tmp_path / "backup.tar", "--data-dir", copy.data_dir)
    assert restore.returncode == 0, restore.stderr
    api = Api(copy.start())

    def ledgers_at_rest():
        ledgers = {each["name"]: each for each in api.get("ledger")}
        return ledgers if api.get("ledger") == list(ledgers.values()) else None

    ledgers = wait_until(ledgers_at_rest, "the last dead letters have moved")
    assert all(each["balanced"] for each in ledgers.values())
    assert ledgers["inbox"]["acknowledged"] == ledgers["booked"]["entered"] > 0
    assert ledgers["inbox"]["dead_lettered"] == ledgers["dead"]["entered"] > 0
    with confirming_channel(copy.url) as channel:
        messages = itertools.chain.from_iterable(drain(channel, queue) for queue in ACCOUNTED)
        numbers = sorted(int(message.text) for message in messages)
    assert numbers == list(range(ledgers["inbox"]["entered"]))
    assert promised <= len(numbers) <= confirmed + 1
