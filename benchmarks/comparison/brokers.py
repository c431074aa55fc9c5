"""Runs each broker on its defaults, on loopback only, with a new data directory."""

import contextlib
import http.client
import os
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from . import probe
from .errors import ComparisonError
from .processes import Server, run
from .programs import WORK_DIR

LOOPBACK = "127.0.0.1"


class Broker(ABC):
    name: str
    server: Server

    def __init__(self, port_offset: int) -> None:
        self.port = 5672 + port_offset
        self.url = f"amqp://guest:guest@{LOOPBACK}:{self.port}"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as self._cleanup:
            directory = tempfile.TemporaryDirectory(prefix="data-", dir=WORK_DIR)
            self._directory = Path(self._cleanup.enter_context(directory))
            self._prepare()
            self.start()
            self.server.wait_until(self._is_ready, "became ready")
            yield

    def start(self) -> None:
        """Starts the broker's process without waiting for it. Also restarts a killed one."""
        _require_free(self.port)
        self.server = self._spawn(self._command(), self._environment())

    def _spawn(self, command: list[str], variables: dict[str, str]) -> Server:
        # The caller's settings would take a broker off its defaults.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("WAYBILL_", "RABBITMQ_", "ERL_"))
        }
        log = self._directory / f"{Path(command[0]).name}.log"
        server = Server(command, inherited | variables, log)
        self._cleanup.callback(server.kill)
        return server

    def _environment(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...


class Waybill(Broker):
    name = "Waybill"

    def __init__(self, binary: Path, port_offset: int) -> None:
        super().__init__(port_offset)
        self._binary = binary
        self._port_offset = port_offset
        self._http_port = 15672 + port_offset

    def version(self) -> str:
        return run([self._binary, "--version"]).split()[-1]

    def _prepare(self) -> None:
        _require_free(self._http_port)

    def _command(self) -> list[str]:
        data_dir, offset = str(self._directory / "data"), str(self._port_offset)
        return [str(self._binary), "serve", "--data-dir", data_dir, "--port-offset", offset]

    def _is_ready(self) -> bool:
        connection = http.client.HTTPConnection(LOOPBACK, self._http_port, timeout=10)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/health/ready")
            return connection.getresponse().status == 200
        return False


class RabbitMQ(Broker):
    name = "RabbitMQ"

    def __init__(self, home: Path, port_offset: int) -> None:
        super().__init__(port_offset)
        self._home = home
        self._script = home / "lib" / "rabbitmq" / "sbin" / "rabbitmq-server"
        self._epmd_port = 4369 + port_offset
        self._distribution_port = 25672 + port_offset
        if not self._script.exists():
            raise ComparisonError(f"{home} is not a conda environment with rabbitmq-server")

    def version(self) -> str:
        rabbitmq, erlang = map(self._package_version, ["rabbitmq-server", "erlang"])
        return f"{rabbitmq} on Erlang {erlang}"

    def _package_version(self, package: str) -> str:
        record = next((self._home / "conda-meta").glob(f"{package}-[0-9]*.json"))
        return record.stem.split("-")[-2]

    def _prepare(self) -> None:
        _require_free(self._epmd_port)
        _require_free(self._distribution_port)
        (self._directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {LOOPBACK}:{self.port}\n"
        )
        # Left to itself, Erlang starts its port mapper as a daemon that outlives the broker.
        epmd = self._spawn([str(self._home / "bin" / "epmd")], self._environment())
        epmd.wait_until(lambda: _is_listening(self._epmd_port), "listened")

    def _command(self) -> list[str]:
        return [str(self._script)]

    def _environment(self) -> dict[str, str]:
        directory = self._directory
        return {
            "PATH": f"{self._home / 'bin'}:{os.environ['PATH']}",
            # Erlang writes its cookie there.
            "HOME": str(directory),
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(directory / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(directory / "conf.d"),
            "RABBITMQ_CONF_ENV_FILE": str(directory / "rabbitmq-env.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(directory / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(directory / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(directory / "data"),
            "RABBITMQ_LOG_BASE": str(directory / "log"),
        }

    def _is_ready(self) -> bool:
        return probe.accepts_login(self.port)


def _require_free(port: int) -> None:
    """Otherwise the load could go to somebody else's broker."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise ComparisonError(f"port {port} is taken; choose another --port-offset") from None


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((LOOPBACK, port)) == 0
