"""A broker on the usual ports, in a network namespace that has only loopback.

It is for the suites whose ports are fixed, or whose defaults name other hosts.
"""

import contextlib
import shutil
import subprocess
import sys

import pytest

from support.broker import Broker
from support.cluster import Cluster
from support.follower import assert_has_only_followed
from support.waiting import wait_until

NEW_NETWORK = ["unshare", "--net", "--map-root-user"]
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# It sorts after the name of any other node, and so does not lead a new cluster.
LAST_NODE = "127.0.0.1:29672"
EXIT_UNLESS_READY = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.1", 15672)
connection.request("GET", "/health/ready")
sys.exit(connection.getresponse().status != 200)
"""


class IsolatedBroker(Broker):
    @property
    def beside(self):
        """Runs the command that follows it in the broker's network."""
        target = f"--target={self.process.pid}"
        return ["nsenter", target, "--user", "--net", "--preserve-credentials"]

    def is_ready(self):
        assert self.running, self.stderr
        return "/health/ready" in self.stdout


def new_network():
    """Runs the command that follows it in one. Skips the test where that is not allowed."""
    wrapper = [*NEW_NETWORK, *WITH_LOOPBACK]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], check=False).returncode:
        pytest.skip("making a network namespace is not allowed here")
    return wrapper


@contextlib.contextmanager
def isolated_broker(folder, through_follower=False):
    wrapper = new_network()
    broker = IsolatedBroker(folder / "broker")
    broker.port_lock.close()
    with (_as_follower if through_follower else _alone)(broker, folder, wrapper):
        yield broker


@contextlib.contextmanager
def _alone(broker, _folder, wrapper):
    with contextlib.closing(broker):
        broker.start(flags=["--data-dir", broker.data_dir], wrapper=wrapper)
        yield
    assert "panicked" not in broker.stderr


@contextlib.contextmanager
def _as_follower(broker, folder, wrapper):
    broker.settings["node"] = LAST_NODE
    with Cluster(folder / "cluster", grown_from=broker) as cluster:
        broker.start(flags=["--data-dir", broker.data_dir], wrapper=wrapper)
        for node in cluster.nodes[:-1]:
            node.start(wrapper=broker.beside, wait=False)
        probe = [*broker.beside, sys.executable, "-S", "-c", EXIT_UNLESS_READY]
        wait_until(lambda: subprocess.run(probe, check=False).returncode == 0, "it is ready")
        yield
    assert_has_only_followed(broker)
