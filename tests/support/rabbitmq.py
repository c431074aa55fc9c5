"""A real RabbitMQ on loopback, from a conda environment, for the tests that are not run in CI."""

import contextlib
import os
import signal
import socket
import subprocess
from types import SimpleNamespace

import requests

from support.api import Api
from support.broker import LOOPBACK
from support.waiting import wait_until


@contextlib.contextmanager
def real_rabbitmq(home, folder, plugins):
    """Yields a client of its HTTP API."""
    amqp, http, mapper, distribution = free_ports(4)
    (folder / "enabled_plugins").write_text(f"[{','.join(['rabbitmq_management', *plugins])}].\n")
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = {LOOPBACK}:{amqp}\n"
        f"management.tcp.ip = {LOOPBACK}\n"
        f"management.tcp.port = {http}\n"
        "cluster_name = shop\n"
    )
    environment = {
        "PATH": f"{home / 'bin'}:{os.environ['PATH']}",
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": str(mapper),
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": str(distribution),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "enabled_plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "log"),
    }
    api = Api(SimpleNamespace(host=LOOPBACK, http_port=http))

    def is_ready():
        with contextlib.suppress(requests.ConnectionError):
            return api.send("GET", f"/api/health/checks/port-listener/{amqp}").ok

    with contextlib.ExitStack() as stack:
        for program in ["bin/epmd", "lib/rabbitmq/sbin/rabbitmq-server"]:
            process = subprocess.Popen([home / program], env=environment, start_new_session=True)
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        wait_until(is_ready, "RabbitMQ is ready", seconds=180)
        yield api


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]
