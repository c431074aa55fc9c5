"""A PostgreSQL of the test's own, on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from support.broker import LOOPBACK, STOMP_PORT, reserve_port_offset
from support.waiting import wait_until

# It refuses to run as root, and no other user can enter pytest's folders.
USER = "nobody" if os.geteuid() == 0 else None


class PostgreSQL:
    """Its `with` starts it. The superuser `test` needs no password."""

    def __init__(self, **settings):
        offset, self._port_lock = reserve_port_offset()
        # Any of the reserved ports will do.
        self.port = STOMP_PORT + offset
        self.settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "max_prepared_transactions": 50,
            # Only its processes are ever killed, and the kernel keeps what they have written.
            "fsync": "off",
        } | settings
        self.data = Path(tempfile.mkdtemp(prefix="waybill-postgresql-"))
        self.process = None
        self._own(self.data)
        self.create()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._port_lock.close()
        shutil.rmtree(self.data)

    @property
    def jdbc_url(self):
        return f"jdbc:postgresql://{LOOPBACK}:{self.port}/postgres?user=test"

    def url(self, database="postgres", login="test"):
        return f"postgres://{login}@{LOOPBACK}:{self.port}/{database}"

    def create(self):
        """Anew, with nothing of what it had."""
        for path in self.data.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust", "--username=test"]
        command = [_programs() / "initdb", *options, self.data]
        subprocess.run(command, user=USER, cwd=self.data, check=True, stdout=subprocess.DEVNULL)

    def put(self, name, text):
        """A file in its data directory."""
        (self.data / name).write_text(text)
        (self.data / name).chmod(0o600)
        self._own(self.data / name)

    def start(self):
        def is_ready():
            # After a kill it may find what the old processes have yet to let go.
            if self.process is None or self.process.poll() is not None:
                self.process = subprocess.Popen(command, user=USER, cwd=self.data)
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return True

        flags = [f"--{name}={value}" for name, value in self.settings.items()]
        command = [_programs() / "postgres", "-D", self.data, *flags]
        wait_until(is_ready, "PostgreSQL is ready")
        return self

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def kill(self):
        """`kill -9` of all its processes."""
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    @staticmethod
    def _own(path):
        if USER:
            shutil.chown(path, USER)


def _programs():
    """Debian keeps them off the path."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    assert initdb, "PostgreSQL is missing; scripts/test installs it"
    return Path(initdb).resolve().parent
