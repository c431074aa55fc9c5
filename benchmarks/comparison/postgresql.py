"""A PostgreSQL on its defaults, which sync each commit, on loopback only."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .brokers import LOOPBACK
from .errors import ComparisonError
from .processes import run

# It refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


class PostgreSQL:
    def __init__(self, port_offset: int) -> None:
        self._port = 5432 + port_offset
        self.url = f"postgres://bench@{LOOPBACK}:{self._port}/postgres"
        # Debian keeps its programs off the path.
        debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not (initdb := shutil.which("initdb") or debian):
            raise ComparisonError("cannot find initdb; install PostgreSQL")
        self._programs = Path(initdb).resolve().parent
        self.psql = [self.program("psql"), "-XqAt", "--set=ON_ERROR_STOP=1", self.url]

    def program(self, name: str) -> str:
        return str(self._programs / name)

    def run(self, statement: str) -> str:
        return run([*self.psql, "--command", statement]).strip()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        # Unlike /tmp, this is on a disk, and unlike a home folder, `nobody` can enter it.
        with tempfile.TemporaryDirectory(prefix="waybill-bench-", dir="/var/tmp") as data:
            if USER:
                shutil.chown(data, USER)
            initdb = [self.program("initdb"), "--no-locale", "-EUTF8", "-Atrust", "-Ubench", data]
            subprocess.run(initdb, user=USER, cwd=data, check=True, stdout=subprocess.DEVNULL)
            command = [self.program("postgres"), "-D", data, "-k", "", "-h", LOOPBACK]
            with subprocess.Popen(
                [*command, "-p", str(self._port)], user=USER, cwd=data, stderr=subprocess.DEVNULL
            ) as server:
                try:
                    self._await_ready(server, Path(data))
                    yield
                finally:
                    server.send_signal(signal.SIGQUIT)

    def _await_ready(self, server: subprocess.Popen[bytes], data: Path) -> None:
        """By its own word, since somebody else's could answer at the port."""
        status = data / "postmaster.pid"
        while not (status.exists() and "ready" in status.read_text()):
            if server.poll() is not None:
                raise ComparisonError(f"PostgreSQL did not start; is port {self._port} taken?")
            time.sleep(0.05)
