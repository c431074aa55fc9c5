"""A PostgreSQL of the test's own, on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.broker import LOOPBACK, STOMP_PORT, reserve_port_offset
from support.waiting import wait_until


@contextlib.contextmanager
def postgresql():
    """Yields its JDBC URL."""
    programs = _programs()
    # It refuses to run as root, and no other user can enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    offset, port_lock = reserve_port_offset()
    # Any of the reserved ports will do.
    port = str(STOMP_PORT + offset)
    settings = {
        "listen_addresses": LOOPBACK,
        "port": port,
        "unix_socket_directories": "",
        "max_prepared_transactions": 50,
        # It is never the one that is killed.
        "fsync": "off",
    }
    with port_lock, tempfile.TemporaryDirectory(prefix="waybill-postgresql-") as data:
        if user:
            shutil.chown(data, user)
        options = ["--no-sync", "--no-locale", "--auth=trust", "--username=test"]
        subprocess.run([programs / "initdb", *options, data], user=user, cwd=data, check=True)

        flags = [f"--{name}={value}" for name, value in settings.items()]
        command = [programs / "postgres", "-D", data, *flags]
        probe = [programs / "pg_isready", "-q", "-h", LOOPBACK, "-p", port, "-d", "postgres"]
        with subprocess.Popen(command, user=user, cwd=data) as server:
            try:
                wait_until(lambda: subprocess.call([*probe, "-U", "test"]) == 0, "it is ready")
                yield f"jdbc:postgresql://{LOOPBACK}:{port}/postgres?user=test"
            finally:
                server.send_signal(signal.SIGQUIT)


def _programs():
    """Debian keeps them off the path."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    assert initdb, "PostgreSQL is missing; scripts/test installs it"
    return Path(initdb).resolve().parent
