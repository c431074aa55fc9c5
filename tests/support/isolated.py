"""A broker on the usual ports, in a network namespace that has only loopback.

It is for the suites whose ports are fixed, or whose defaults name other hosts.
"""

import contextlib
import shutil
import subprocess

import pytest

from support.broker import Broker

NEW_NETWORK = ["unshare", "--net", "--map-root-user"]
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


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
def isolated_broker(folder):
    wrapper = new_network()
    broker = IsolatedBroker(folder / "broker")
    broker.port_lock.close()
    try:
        yield broker.start(flags=["--data-dir", broker.data_dir], wrapper=wrapper)
    finally:
        broker.kill()
        print(broker.stderr[-5000:])
    assert "panicked" not in broker.stderr
