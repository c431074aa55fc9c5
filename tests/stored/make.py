"""Makes a new set of fixtures. Run it by hand, as docs/storage.md says."""

import argparse
import contextlib
import getpass
import re
import shutil
import socket
import tempfile
from pathlib import Path

from stored.archives import FIRST_CHECKPOINT, pack
from stored.contents import SETTINGS
from stored.stock import leave_unfinished, stock
from support import ROOT
from support.api import Api
from support.broker import Broker
from support.client import confirming_channel
from support.cluster import Cluster
from support.features import declare_with, store
from support.traces import await_first_log_gone, churn, files
from support.waiting import wait_until


def stocked(broker):
    broker.start().stop()
    shutil.copy(broker.journal_dir / "checkpoint", broker.journal_dir / FIRST_CHECKPOINT)
    stock(broker.start())
    with confirming_channel(broker.url) as channel:
        churn(channel, 3)
        await_first_log_gone(broker)
        wait_until(lambda: files(broker, "pack"), "there is a pack")
    return broker


def end_amid_work(broker, end):
    with contextlib.ExitStack() as sockets:
        for each in leave_unfinished(broker):
            sockets.enter_context(each)
        end()


def grow_and_fail_over(cluster, founder):
    """Leaves the founder with batches of its own term and of another leader's."""
    cluster.start()

    def is_settled():
        return all(it["settled"] for it in Api(founder).get("cluster")["journals"])

    wait_until(is_settled, "every node has a vote")
    cluster.leader().kill()
    cluster.leader()
    cluster.start()
    with confirming_channel(founder.url) as channel:
        declare_with(channel, "replicated")
        store(channel, "replicated", "after the election")
    wait_until(is_settled, "every node has a vote")
    founder.stop()


def keep(broker, archive):
    private = [
        str(ROOT),
        str(broker.data_dir.parent.parent),
        getpass.getuser(),
        socket.gethostname(),
    ]
    words = "|".join(re.escape(it) for it in private if it != "localhost")
    for file in broker.data_dir.rglob("*"):
        found = file.is_file() and re.search(rf"(?<!\w)({words})(?!\w)".encode(), file.read_bytes())
        # Random bytes can spell a short name. Then make it again.
        assert not found, f"{file} has {found[0]}"
    pack(broker.data_dir, archive)


def make(scratch, into):
    with contextlib.closing(Broker(scratch / "killed", **SETTINGS)) as broker:
        end_amid_work(stocked(broker), broker.kill)
        keep(broker, into / "killed.tar.xz")

    broker = Broker(scratch / "stopped", **SETTINGS)
    with contextlib.closing(broker):
        end_amid_work(stocked(broker), broker.stop)
        keep(broker, into / "stopped.tar.xz")
        with Cluster(scratch / "cluster", grown_from=broker, **SETTINGS) as cluster:
            grow_and_fail_over(cluster, broker)
        keep(broker, into / "member.tar.xz")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, such as tests/stored/format_2")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, "made")
        made.mkdir()
        make(Path(scratch), made)
        shutil.copytree(made, folder)
