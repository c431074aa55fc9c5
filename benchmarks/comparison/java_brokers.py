"""ActiveMQ Classic, Artemis and Kafka, with their default stores and syncs."""

import re
from pathlib import Path

from . import kafka_probe
from .brokers import LOOPBACK, Broker, is_listening
from .kinds import Protocol
from .processes import run
from .programs import (
    ARTEMIS_VERSION,
    JAVA_FLAGS,
    activemq_version,
    java_command,
    kafka_command,
    kafka_version,
)


class JavaBroker(Broker):
    # Its JVM has to compile its code.
    warm_up_seconds = 8
    protocols: tuple[Protocol, ...] = (Protocol.OPENWIRE,)

    def __init__(self, home: Path, port_offset: int) -> None:
        super().__init__(port_offset, self.protocols)
        self._home = home

    def is_ready(self) -> bool:
        return all(map(is_listening, self.ports.values()))


class ActiveMQ(JavaBroker):
    """Its home is the build of the JMS client, which has the broker's libraries too."""

    name = "ActiveMQ"
    protocols = (Protocol.OPENWIRE, Protocol.AMQP, Protocol.MQTT, Protocol.STOMP)

    def version(self) -> str:
        return f"Classic {activemq_version(self._home)} with KahaDB"

    def _prepare(self) -> None:
        """Its defaults need no file."""

    def _command(self) -> list[str]:
        data_dir, urls = str(self._directory / "data"), map(self.url, self.protocols)
        return [*java_command(self._home, "peer.ActiveMq"), data_dir, *urls]


class Artemis(JavaBroker):
    name = "Artemis"
    _journal_type: str

    def url(self, protocol: Protocol = Protocol.AMQP) -> str:
        """Its one port takes every protocol."""
        return f"{protocol.value}://{LOOPBACK}:{self.ports[Protocol.OPENWIRE]}"

    def version(self) -> str:
        """Once it has run."""
        return f"{ARTEMIS_VERSION} with the {self._journal_type} journal"

    def _prepare(self) -> None:
        """Its own tool tunes the journal to the disk, and takes libaio if that is installed."""
        instance, port = self._directory / "instance", str(self.ports[Protocol.OPENWIRE])
        listeners = ["--host", LOOPBACK, "--default-port", port, "--no-web"]
        listeners += [f"--no-{other}-acceptor" for other in ("amqp", "hornetq", "mqtt", "stomp")]
        logins = ["--allow-anonymous", "--user", "guest", "--password", "guest"]
        run([self._home / "bin" / "artemis", "create", "--silent", *listeners, *logins, instance])
        settings = (instance / "etc" / "broker.xml").read_text()
        self._journal_type = re.findall(r"<journal-type>(\w+)<", settings)[0]

    def _environment(self) -> dict[str, str]:
        return {"JAVA_ARGS_APPEND": " ".join(JAVA_FLAGS)}

    def _command(self) -> list[str]:
        return [str(self._directory / "instance" / "bin" / "artemis"), "run"]


class Kafka(Broker):
    """One KRaft node. It leaves syncing to the operating system."""

    name = "Kafka"

    def __init__(self, home: Path, port_offset: int) -> None:
        super().__init__(port_offset, [Protocol.KAFKA])
        self._home = home

    def version(self) -> str:
        return kafka_version(self._home)

    @property
    def _settings(self) -> Path:
        return self._directory / "server.properties"

    def _prepare(self) -> None:
        port = self.ports[Protocol.KAFKA]
        clients, controller = f"PLAINTEXT://{LOOPBACK}:{port}", f"{LOOPBACK}:{port + 1}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 0,
            "listeners": f"{clients},CONTROLLER://{controller}",
            "advertised.listeners": clients,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"0@{controller}",
            "log.dirs": self._directory / "data",
            "offsets.topic.replication.factor": 1,
        }
        self._settings.write_text("".join(f"{name}={it}\n" for name, it in settings.items()))
        storage = kafka_command(self._home, "kafka.tools.StorageTool")
        run([*storage, "format", "--cluster-id", "WaybillComparisonPeerA", "-c", self._settings])

    def _command(self) -> list[str]:
        # The heap of kafka-server-start.sh.
        return [*kafka_command(self._home, "kafka.Kafka", "-Xmx1G", "-Xms1G"), str(self._settings)]

    def is_ready(self) -> bool:
        return kafka_probe.lists_a_broker(self.ports[Protocol.KAFKA])
