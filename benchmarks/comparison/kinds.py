"""The kinds of scenario, and the rows that they give."""

from dataclasses import dataclass
from enum import Enum


class Unit(Enum):
    PER_SECOND = "/s"
    MICROSECONDS = " µs"
    MILLISECONDS = " ms"
    BYTES = " B"
    KIBIBYTES = " KiB"
    MEBIBYTES = " MiB"
    PERCENT = "%"
    SECONDS = " s"
    COUNT = ""


class Protocol(Enum):
    """The value is the scheme of its URLs."""

    AMQP = "amqp"
    MQTT = "mqtt"
    STOMP = "stomp"
    OPENWIRE = "tcp"
    KAFKA = "kafka"
    XMPP = "xmpp"


class Peer(Enum):
    RABBITMQ = "RabbitMQ"
    MOSQUITTO = "Mosquitto"
    ACTIVEMQ = "ActiveMQ"
    ARTEMIS = "Artemis"
    KAFKA = "Kafka"
    PROSODY = "Prosody"


JMS_FACTORS = {Peer.ACTIVEMQ: 3, Peer.ARTEMIS: 1}


class Client(Enum):
    WAYBILL_BENCH = "waybill bench"
    GO = "amqp091-go"
    JMS = "ActiveMQ's Java client"
    AMQP10 = "go-amqp"
    KAFKA_PRODUCER = "ProducerPerformance"
    KAFKA_CONSUMER = "ConsumerPerformance"


@dataclass(frozen=True)
class Row:
    """A line of the table. A target is a factor over the peer, or a limit in the row's unit."""

    title: str
    queue_type: str | None
    unit: Unit
    factor: float | None = None
    ceiling: float | None = None
    floor: float | None = None
    peer: Peer = Peer.RABBITMQ


@dataclass(frozen=True)
class Scenario:
    """A timed run of a client, whose JSON report has the figure at the dotted path `field`.
    The report is given a `cpu_micros` too, which is the broker's time for each message.

    No one pace suits every broker, so each gets the fastest of its `tunings`: more flags for the
    client, which change how the same work is asked for.
    """

    name: str
    row: Row
    flags: str
    field: str = "messages_per_second"
    client: Client = Client.WAYBILL_BENCH
    protocol: Protocol = Protocol.AMQP
    consumer_protocol: Protocol | None = None
    tunings: tuple[str, ...] = ("",)
    peer_tunings: tuple[str, ...] = ("",)


@dataclass(frozen=True)
class JmsScenario:
    """Persistent messages through ActiveMQ's Java client, with a row beside each of two peers."""

    name: str
    title: str
    sending: str = "synchronous"
    producers: int = 1
    has_failover: bool = False
    has_targets: bool = True

    @property
    def rows(self) -> list[Row]:
        return [
            Row(self.title, None, Unit.PER_SECOND, factor if self.has_targets else None, peer=peer)
            for peer, factor in JMS_FACTORS.items()
        ]


@dataclass(frozen=True)
class Amqp10Scenario:
    """The broker's CPU time for each message, with a row beside each of three peers."""

    name: str
    title: str
    queue_type: str
    flags: str = ""

    @property
    def rows(self) -> list[Row]:
        title = f"AMQP 1.0, {self.title}: CPU time for a message"
        return [
            Row(title, self.queue_type, Unit.MICROSECONDS, 5),
            *(Row(title, None, Unit.MICROSECONDS, 1, peer=peer) for peer in JMS_FACTORS),
        ]


@dataclass(frozen=True)
class KafkaScenario:
    """Kafka's own tools on their defaults: one fills a topic, and then the other reads it."""

    name: str
    record_bytes: int
    partitions: int
    produced: Row
    consumed: Row
    producing_cpu: Row
    consuming_cpu: Row
    memory: Row

    @property
    def rows(self) -> list[Row]:
        return [self.produced, self.consumed, self.producing_cpu, self.consuming_cpu, self.memory]


@dataclass(frozen=True)
class Chat:
    """In each pair of XMPP accounts, one sends chat messages to the other."""

    name: str
    pairs: int
    is_resumable: bool
    rate: Row
    cpu: Row
    client_share: Row

    @property
    def rows(self) -> list[Row]:
        return [self.rate, self.cpu, self.client_share]


@dataclass(frozen=True)
class Seeking:
    """Until the first records come from a random place in a long partition: median and worst."""

    name: str
    by_offset: tuple[Row, Row]
    by_time: tuple[Row, Row]


@dataclass(frozen=True)
class Share:
    """The rate of one scenario as a share of another's, both on Waybill."""

    name: str
    row: Row
    plain: Scenario
    featured: Scenario


@dataclass(frozen=True)
class Watched:
    """Persistent messages beside so many idle queues, with a scrape each second and a console."""

    name: str
    queues: int
    share: Row
    cpu: Row


@dataclass(frozen=True)
class Replicated:
    """A scenario on three nodes, with its client on the queue's leader or on a follower."""

    scenario: Scenario
    is_on_leader: bool


@dataclass(frozen=True)
class Failover:
    """From `kill -9` of the leader of a queue with so many messages, until confirms flow again."""

    name: str
    messages: int
    median: Row
    worst: Row
