"""Runs each broker on its defaults, on loopback only, with a new data directory."""

import contextlib
import http.client
import os
import shutil
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import probe
from .errors import ComparisonError
from .kinds import Protocol
from .processes import Server, run
from .programs import WORK_DIR

LOOPBACK = "127.0.0.1"
USUAL_PORTS = {
    Protocol.AMQP: 5672,
    Protocol.MQTT: 1883,
    Protocol.STOMP: 61613,
    Protocol.OPENWIRE: 61616,
    Protocol.KAFKA: 9092,
    Protocol.XMPP: 5222,
}
PEER_PORT = 25672
WARM_UP_SECONDS = 1


class Broker(ABC):
    name: str
    server: Server
    warm_up_seconds: float = WARM_UP_SECONDS

    def __init__(self, port_offset: int, protocols: Iterable[Protocol]) -> None:
        self.ports = {protocol: USUAL_PORTS[protocol] + port_offset for protocol in protocols}

    def url(self, protocol: Protocol = Protocol.AMQP) -> str:
        return f"{protocol.value}://{LOOPBACK}:{self.ports[protocol]}"

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self.starting():
            self.wait_ready()
            yield

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        with contextlib.ExitStack() as self._cleanup:
            directory = tempfile.TemporaryDirectory(prefix="data-", dir=WORK_DIR)
            self._directory = Path(self._cleanup.enter_context(directory))
            self._prepare()
            self.start()
            yield

    def wait_ready(self) -> float:
        """Returns the seconds since its start."""
        return self.server.wait_until(self.is_ready, "became ready")

    def start(self) -> None:
        """Starts the broker's process without waiting for it. Also restarts a killed one."""
        for port in self.ports.values():
            _require_free(port)
        self.server = self._spawn(self._command())

    def _spawn(self, command: list[str]) -> Server:
        log = self._directory / f"{Path(command[0]).name}.log"
        server = Server(command, self._whole_environment(), log)
        self._cleanup.callback(server.kill)
        return server

    def _whole_environment(self) -> dict[str, str]:
        # The caller's settings would take a broker off its defaults.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("WAYBILL_", "RABBITMQ_", "ERL_", "ARTEMIS_", "JAVA_ARGS"))
        }
        return inherited | self._environment()

    def _environment(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def is_ready(self) -> bool: ...


class Waybill(Broker):
    name = "Waybill"

    def __init__(self, binary: Path, port_offset: int, **settings: str) -> None:
        super().__init__(port_offset, Protocol)
        self._settings = settings
        self.binary = binary
        self._port_offset = port_offset
        self.http_port = 15672 + port_offset

    def twin(self, **settings: str) -> "Waybill":
        """The same program on other ports, to run at the same time."""
        return Waybill(self.binary, self._port_offset + 2, **settings)

    def wipe(self) -> None:
        shutil.rmtree(self._directory / "data")

    def _environment(self) -> dict[str, str]:
        return {f"WAYBILL_{name.upper()}": value for name, value in self._settings.items()}

    def version(self) -> str:
        return run([self.binary, "--version"]).split()[-1]

    def _prepare(self) -> None:
        _require_free(self.http_port)

    def _command(self) -> list[str]:
        data_dir, offset = str(self._directory / "data"), str(self._port_offset)
        return [str(self.binary), "serve", "--data-dir", data_dir, "--port-offset", offset]

    def is_ready(self) -> bool:
        connection = http.client.HTTPConnection(LOOPBACK, self.http_port, timeout=10)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/health/ready")
            return connection.getresponse().status == 200
        return False


class RabbitMQ(Broker):
    name = "RabbitMQ"
    node_name = "rabbit@localhost"
    _runs_epmd = True

    def __init__(self, home: Path, port_offset: int, protocols: Iterable[Protocol]) -> None:
        super().__init__(port_offset, {Protocol.AMQP, *protocols})
        self.home = home
        self._script = home / "lib" / "rabbitmq" / "sbin" / "rabbitmq-server"
        self._epmd_port = 4369 + port_offset
        self._distribution_port = PEER_PORT + port_offset
        if not self._script.exists():
            raise ComparisonError(f"{home} is not a conda environment with rabbitmq-server")

    def version(self) -> str:
        rabbitmq = _package_version(self.home, "rabbitmq-server")
        return f"{rabbitmq} on Erlang {_package_version(self.home, 'erlang')}"

    def _prepare(self) -> None:
        _require_free(self._distribution_port)
        settings = f"listeners.tcp.1 = {LOOPBACK}:{self.ports[Protocol.AMQP]}\n"
        if Protocol.STOMP in self.ports:
            settings += f"stomp.listeners.tcp.1 = {LOOPBACK}:{self.ports[Protocol.STOMP]}\n"
            (self._directory / "enabled_plugins").write_text("[rabbitmq_stomp].\n")
        (self._directory / "rabbitmq.conf").write_text(settings)
        if self._runs_epmd:
            _require_free(self._epmd_port)
            # Left to itself, Erlang starts its port mapper as a daemon that outlives the broker.
            epmd = self._spawn([str(self.home / "bin" / "epmd")])
            epmd.wait_until(lambda: is_listening(self._epmd_port), "listened")

    def _command(self) -> list[str]:
        return [str(self._script)]

    def _environment(self) -> dict[str, str]:
        directory = self._directory
        return {
            "PATH": f"{self.home / 'bin'}:{os.environ['PATH']}",
            # Erlang writes its cookie there.
            "HOME": str(directory),
            "ERL_EPMD_ADDRESS": LOOPBACK,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": self.node_name,
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(directory / "rabbitmq.conf"),
            "RABBITMQ_CONFIG_FILES": str(directory / "conf.d"),
            "RABBITMQ_CONF_ENV_FILE": str(directory / "rabbitmq-env.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(directory / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(directory / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(directory / "data"),
            "RABBITMQ_LOG_BASE": str(directory / "log"),
        }

    def is_ready(self) -> bool:
        listens = all(map(is_listening, self.ports.values()))
        return listens and probe.accepts_login(self.ports[Protocol.AMQP])


class Mosquitto(Broker):
    name = "Mosquitto"

    def __init__(self, home: Path, port_offset: int) -> None:
        super().__init__(port_offset, [Protocol.MQTT])
        self._home = home
        self._binary = home / "sbin" / "mosquitto"
        if not self._binary.exists():
            raise ComparisonError(f"{home} is not a conda environment with mosquitto")

    def version(self) -> str:
        return _package_version(self._home, "mosquitto")

    def _prepare(self) -> None:
        """Without a settings file it listens on loopback only, and asks for no login."""

    def _command(self) -> list[str]:
        return [str(self._binary), "--port", str(self.ports[Protocol.MQTT])]

    def is_ready(self) -> bool:
        return is_listening(self.ports[Protocol.MQTT])


def _package_version(home: Path, package: str) -> str:
    record = next((home / "conda-meta").glob(f"{package}-[0-9]*.json"))
    return record.stem.split("-")[-2]


def _require_free(port: int) -> None:
    """Otherwise the load could go to somebody else's broker."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise ComparisonError(f"port {port} is taken; choose another --port-offset") from None


def is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((LOOPBACK, port)) == 0
