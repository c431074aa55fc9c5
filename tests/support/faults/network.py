"""Hosts in network namespaces, on a bridge that has no way to the machine's own network."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.broker import Broker
from support.client import unique
from support.cluster import Cluster

# Reserved for documentation, so it is nobody's.
SUBNET = "192.0.2"
CLONE_NEWNET = 0x40000000
USER, PASSWORD = "tester", "correct-horse-battery"


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    @property
    def inside(self):
        """Runs the command that follows it on this host."""
        return ["ip", "netns", "exec", self.namespace]

    def drop(self, *, coming_from=(), going_to=()):
        """Loses these hosts' packets without a word, from one instant on, and no others."""
        incoming = "".join(f"ip saddr {host.address} drop;" for host in coming_from)
        outgoing = "".join(f"ip daddr {host.address} drop;" for host in going_to)
        rules = f"""
            flush ruleset
            table ip partition {{
                chain incoming {{ type filter hook input priority 0; {incoming} }}
                chain outgoing {{ type filter hook output priority 0; {outgoing} }}
            }}
        """
        subprocess.run([*self.inside, "nft", "--file", "-"], input=rules, text=True, check=True)


class HostedBroker(Broker):
    def __init__(self, folder, machine):
        super().__init__(folder, bind=machine.address, user=USER, password=PASSWORD)
        self.machine = machine

    def start(self, **options):
        return super().start(wrapper=self.machine.inside, **options)


class HostedCluster(Cluster):
    """A node on each of the hosts."""

    def __init__(self, folder, hosts, **settings):
        self._free_hosts = iter(hosts)
        super().__init__(folder, len(hosts), **settings)

    def _new_broker(self, folder):
        return HostedBroker(folder, next(self._free_hosts))


@contextlib.contextmanager
def hosts_on_a_bridge(count):
    """Meanwhile this thread, and each that it starts, is on the bridge too and on nothing else."""
    if missing := [tool for tool in ("ip", "nft") if not shutil.which(tool)]:
        pytest.skip(f"{' and '.join(missing)} must be installed")
    with contextlib.ExitStack() as stack:
        hub = Host(unique("waybill-test"), f"{SUBNET}.254")
        hosts = [Host(f"{hub.namespace}-{n}", f"{SUBNET}.{n}") for n in range(1, count + 1)]
        try:
            stack.enter_context(_namespace(hub))
            _ip(hub, "link add name switch type bridge")
            hub.drop()
        except subprocess.CalledProcessError as error:
            pytest.skip(f"a network namespace with a bridge and nftables is not allowed: {error}")
        _bring_up(hub, "switch")
        for number, host in enumerate(hosts):
            stack.enter_context(_namespace(host))
            _ip(hub, f"link add name port{number} type veth peer name eth0 netns {host.namespace}")
            _ip(hub, f"link set dev port{number} master switch up")
            _bring_up(host, "eth0")
        stack.enter_context(_entered(hub))
        yield hosts


@contextlib.contextmanager
def _namespace(host):
    subprocess.run(["ip", "netns", "add", host.namespace], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "netns", "delete", host.namespace], check=True)


def _bring_up(host, device):
    _ip(host, f"address add {host.address}/24 dev {device}")
    _ip(host, f"link set dev {device} up")
    _ip(host, "link set dev lo up")


def _ip(host, command):
    subprocess.run(["ip", "-netns", host.namespace, *command.split()], check=True)


@contextlib.contextmanager
def _entered(host):
    with (
        Path("/proc/thread-self/ns/net").open() as own,
        Path("/var/run/netns", host.namespace).open() as other,
    ):
        _set_namespace(other)
        try:
            yield
        finally:
            _set_namespace(own)


def _set_namespace(file):
    """`os.setns` needs Python 3.12."""
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
