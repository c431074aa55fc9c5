"""What is measured, and what Waybill aims for."""

from dataclasses import replace

from .kinds import (
    Amqp10Scenario,
    Chat,
    Client,
    Failover,
    JmsScenario,
    KafkaScenario,
    Peer,
    Protocol,
    Replicated,
    Row,
    Scenario,
    Seeking,
    Share,
    Unit,
    Watched,
)


def _connections(count: int) -> str:
    return "1 connection" if count == 1 else f"{count} connections"


def _one_in_flight(producers: int, factor: float) -> Scenario:
    title = f"persistent, one confirm in flight, {_connections(producers)}"
    return Scenario(
        f"confirm-{producers}",
        Row(title, "quorum", Unit.PER_SECOND, factor),
        f"--persistent --confirms 1 --producers {producers}",
    )


def _through_go(producers: int, *, persistent: bool) -> Scenario:
    kind, queue_type = ("persistent", "quorum") if persistent else ("transient", "classic")
    title = f"amqp091-go: {kind}, pipelined confirms, {_connections(producers)}"
    return Scenario(
        f"go-{kind}-{producers}",
        Row(title, queue_type, Unit.PER_SECOND, factor=1),
        f"--producers {producers}" + (" --persistent" if persistent else ""),
        client=Client.GO,
    )


def _mqtt_row(
    title: str, unit: Unit, factor: float | None = None, ceiling: float | None = None
) -> Row:
    return Row(title, None, unit, factor, ceiling, peer=Peer.MOSQUITTO)


def _mqtt(name: str, title: str, flags: str, factor: float | None = None) -> Scenario:
    """Mosquitto drops what is more than 1,000 ahead, and has 20 in flight to a client unless that
    speaks MQTT 5. In MQTT 5, and at QoS 2, it takes only 20 at once from a client.
    """
    windows = ["--confirms 20", "--confirms 20 --mqtt-version 5"]
    if "--qos 1" in flags:
        windows.append("--confirms 1000")
    return Scenario(
        f"mqtt-{name}",
        _mqtt_row(title, Unit.PER_SECOND, factor),
        flags,
        protocol=Protocol.MQTT,
        tunings=("--max-ahead 20000 --confirms 1000",),
        peer_tunings=tuple(f"--max-ahead 1000 {window}" for window in windows),
    )


def _stomp(kind: str, queue_type: str, flags: str) -> Scenario:
    title = f"STOMP: {kind}" + (", 1,000 receipts in flight" if flags else "")
    row = Row(title, queue_type, Unit.PER_SECOND)
    return Scenario(f"stomp-{kind}", row, flags, protocol=Protocol.STOMP)


def _beside(peer: Peer, protocol: Protocol, name: str, title: str, flags: str) -> Scenario:
    return Scenario(
        f"{peer.value.lower()}-{protocol.value}-{name}",
        Row(title, None, Unit.PER_SECOND, factor=1, peer=peer),
        flags,
        protocol=protocol,
        tunings=("--max-ahead 20000",),
        peer_tunings=("--max-ahead 1000", "--max-ahead 20000"),
    )


TRANSIENT = Scenario(
    "transient",
    Row("transient, one producer to one consumer", "classic", Unit.PER_SECOND, factor=50),
    "",
)

MQTT_QOS_0 = Scenario(
    "mqtt-qos0",
    _mqtt_row("QoS 0, one publisher to one subscriber", Unit.PER_SECOND, factor=25),
    "--qos 0",
    protocol=Protocol.MQTT,
    tunings=("--max-ahead 20000",),
    peer_tunings=("--max-ahead 1000", "--max-ahead 5000", "--max-ahead 20000"),
)

MANY_WAITING = _one_in_flight(64, factor=5)
PERSISTENT = Scenario(
    "persistent",
    Row("persistent, 1,000 confirms in flight", "quorum", Unit.PER_SECOND, factor=35),
    "--persistent --confirms 1000",
)

SCENARIOS = [
    TRANSIENT,
    Scenario(
        "transient-cpu",
        Row("transient: the broker's CPU time for a message", "classic", Unit.MICROSECONDS, 80),
        "",
        field="cpu_micros",
    ),
    PERSISTENT,
    Scenario(
        "persistent-64k",
        Row("persistent, 64 KiB bodies, 100 confirms in flight", "quorum", Unit.PER_SECOND, 1.5),
        "--persistent --confirms 100 --size 65536 --max-ahead 2000",
    ),
    _one_in_flight(1, factor=2.5),
    _one_in_flight(8, factor=3.5),
    MANY_WAITING,
    Scenario(
        "fanout",
        Row("fanout to 10 queues, deliveries", "classic", Unit.PER_SECOND, factor=60),
        "--fanout 10",
        field="deliveries_per_second",
    ),
    Scenario(
        "latency",
        Row("median latency at 2,000/s, transient", "classic", Unit.MICROSECONDS, factor=2.5),
        "--rate 2000",
        field="latency_micros.p50",
    ),
    _through_go(1, persistent=False),
    _through_go(8, persistent=False),
    _through_go(1, persistent=True),
    _through_go(8, persistent=True),
    _stomp("transient", "classic", ""),
    _stomp("persistent", "quorum", "--persistent --confirms 1000"),
    MQTT_QOS_0,
    _mqtt("qos1", "QoS 1, clean sessions", "--qos 1", factor=20),
    Scenario(
        "mqtt-fanout",
        _mqtt_row("QoS 0, fan-out to 100, deliveries", Unit.PER_SECOND, factor=30),
        "--qos 0 --fanout 100",
        field="deliveries_per_second",
        protocol=Protocol.MQTT,
        tunings=("--max-ahead 1000", "--max-ahead 5000"),
        peer_tunings=("--max-ahead 100", "--max-ahead 1000"),
    ),
    _mqtt("qos1-lasting", "QoS 1, lasting sessions (only Waybill syncs)", "--qos 1 --persistent"),
    _mqtt("qos2-lasting", "QoS 2, lasting sessions (only Waybill syncs)", "--qos 2 --persistent"),
    *(
        _beside(peer, protocol, name, title, flags)
        for peer in (Peer.ACTIVEMQ, Peer.ARTEMIS)
        for protocol, name, title, flags in [
            (Protocol.STOMP, "transient", "STOMP, transient", ""),
            (Protocol.MQTT, "qos0", "MQTT, QoS 0", "--qos 0"),
            # With more in flight, Artemis delivers a publisher's messages out of order.
            (
                Protocol.MQTT,
                "qos1",
                "MQTT, QoS 1, lasting, one in flight on each of 8 connections",
                "--qos 1 --persistent --confirms 1 --producers 8",
            ),
        ]
    ),
]

BACKLOG = "backlog"
BACKLOG_MESSAGES = 1_000_000
BACKLOG_MEMORY = Row("1M persistent messages queued: memory each", "quorum", Unit.BYTES, ceiling=16)
BACKLOG_RESTART = Row(
    "1M persistent messages queued: restart after `kill -9`", "quorum", Unit.SECONDS, ceiling=0.5
)

IDLE = "mqtt-idle"
IDLE_CONNECTIONS = 10_000
_IDLE = f"{IDLE_CONNECTIONS:,} idle connections"
IDLE_MEMORY = _mqtt_row(f"{_IDLE}: memory each", Unit.KIBIBYTES, ceiling=8)
IDLE_SUBSCRIBED_MEMORY = _mqtt_row(
    f"{_IDLE} with a subscription: memory each", Unit.KIBIBYTES, ceiling=8
)


def _replicated(name: str, confirms: int, factor: float | None, *, on_leader: bool) -> Replicated:
    in_flight = "one confirm" if confirms == 1 else f"{confirms:,} confirms"
    place, where = ("leader", "the leader") if on_leader else ("follower", "a follower")
    row = Row(f"3 nodes: {in_flight} in flight, on {where}", "quorum", Unit.PER_SECOND, factor)
    flags = f"--persistent --confirms {confirms}"
    return Replicated(Scenario(f"cluster-{name}-{place}", row, flags), on_leader)


def _failover(name: str, title: str, messages: int) -> Failover:
    median, worst = (
        Row(f"3 nodes: failover, {title}: {which} of {KILLS}", "quorum", Unit.SECONDS, ceiling=2)
        for which in ("median", "worst")
    )
    return Failover(f"cluster-failover-{name}", messages, median, worst)


REPLICATED = [
    _replicated("persistent", 1000, factor=5, on_leader=True),
    _replicated("persistent", 1000, factor=5, on_leader=False),
    _replicated("confirm", 1, factor=None, on_leader=True),
    _replicated("confirm", 1, factor=None, on_leader=False),
]

KILLS = 5
FAILOVERS = [
    # `waybill bench` cannot make a queue without a message.
    _failover("empty", "nothing queued", 1),
    _failover("backlog", "1M queued", BACKLOG_MESSAGES),
]

# What follows runs on Waybill alone.

DEEP = "backlog-10m"
DEEP_MESSAGES = 10_000_000
_DEEP = "10M persistent messages queued"
DEEP_MEMORY = Row(f"{_DEEP}: peak resident memory", None, Unit.MEBIBYTES, ceiling=100)
DEEP_RESTART = Row(f"{_DEEP}: restart after `kill -9`", None, Unit.SECONDS, ceiling=2)
DEEP_FILLING = Row(f"{_DEEP}: publishing, as a share of 1M", None, Unit.PERCENT, floor=100)
DEEP_DRAINING = Row(f"{_DEEP}: draining, as a share of 1M", None, Unit.PERCENT, floor=100)

ELECTIONS = "cluster-elections"
FULL_LOAD_SECONDS = 30
ELECTION_COUNT = Row(
    f"3 nodes: elections in {FULL_LOAD_SECONDS} s of full load", None, Unit.COUNT, ceiling=0
)

CATCH_UP = "cluster-catch-up"
_CATCH_UP = "3 nodes: a wiped one catches up on 1M"
CATCH_UP_TIME = Row(f"{_CATCH_UP}: time", None, Unit.SECONDS)
CATCH_UP_STALL = Row(f"{_CATCH_UP}: slowest confirm meanwhile", None, Unit.MILLISECONDS)


def _share_of_persistent(name: str, title: str, flags: str) -> Share:
    row = Row(f"persistent {title}: share of plain", "quorum", Unit.PERCENT, floor=50)
    return Share(name, row, PERSISTENT, replace(PERSISTENT, flags=f"{PERSISTENT.flags} {flags}"))


SHARES = [
    _share_of_persistent("grouped", "in 1,000 groups", "--groups 1000"),
    _share_of_persistent("deduplicated", "with duplicate ids", "--dedup"),
    Share(
        "mqtt-to-amqp",
        replace(_mqtt_row("QoS 0 in, AMQP out: share of AMQP to AMQP", Unit.PERCENT), floor=50),
        TRANSIENT,
        replace(TRANSIENT, protocol=Protocol.MQTT, consumer_protocol=Protocol.AMQP),
    ),
]

UNRELATED = "mqtt-unrelated"
UNRELATED_SUBSCRIPTIONS = 100_000
# So many topics that no cache of routes can stand in for a search.
UNRELATED_LOAD = replace(MQTT_QOS_0, flags="--qos 0 --topics 1000000 --max-ahead 20000")
# The aim is 100%. Two runs of the same thing differ by about 5%.
UNRELATED_SHARE = Row(
    f"QoS 0 on changing topics, beside {UNRELATED_SUBSCRIPTIONS:,} subscriptions: share of none",
    None,
    Unit.PERCENT,
    floor=95,
    peer=Peer.MOSQUITTO,
)

DELAYED = "delayed"
DELAYED_SECONDS = 100
_DELAYED = f"1M delayed messages due over {DELAYED_SECONDS} s"
DELAYED_MEMORY = Row(f"{_DELAYED}: peak memory growth", "quorum", Unit.MEBIBYTES, ceiling=64)
DELAYED_P999 = Row(f"{_DELAYED}: lateness, 99.9%", "quorum", Unit.MILLISECONDS, ceiling=100)
DELAYED_WORST = Row(f"{_DELAYED}: lateness, worst", "quorum", Unit.MILLISECONDS, ceiling=100)

SELECTOR = "selector"
_SELECTOR = "selector for the last of 1M"
SELECTOR_SEARCH = Row(f"{_SELECTOR}: time to find it", "quorum", Unit.SECONDS)
SELECTOR_STALL = Row(f"{_SELECTOR}: worst round trip elsewhere", "quorum", Unit.MILLISECONDS)


def _watched(queues: int) -> Watched:
    title = f"a scrape each second and a console, {queues:,} queues"
    return Watched(
        f"watched-{queues}",
        queues,
        Row(f"{title}: share of unwatched", None, Unit.PERCENT, floor=95),
        Row(f"{title}: share of one core", None, Unit.PERCENT),
    )


WATCHED = [_watched(100), _watched(10_000)]

HISTORY = "history"
# History costs most when each write holds messages from many clients.
HISTORY_SHARES = {
    Row(f"{scenario.row.title}, with history: share of without", "quorum", Unit.PERCENT): scenario
    for scenario in (PERSISTENT, MANY_WAITING)
}

# The busiest come first, which also warms a broker's JVM for the others.
JMS_SCENARIOS = [
    JmsScenario("jms-async", "asynchronous sends, 1 producer", "asynchronous"),
    JmsScenario("jms-sync-64", "synchronous sends, 64 producers", producers=64),
    JmsScenario(
        "jms-failover-64",
        "synchronous sends on failover:, 64 producers",
        producers=64,
        has_failover=True,
    ),
    JmsScenario(
        "jms-transacted", "transactions of 100 sends, 1 producer", "transacted", has_targets=False
    ),
    JmsScenario("jms-sync-1", "synchronous sends, 1 producer", has_targets=False),
]
THROUGH_JMS = [scenario.name for scenario in JMS_SCENARIOS]

AMQP10_SCENARIOS = [
    Amqp10Scenario("amqp10-durable", "durable, 1,000 in flight", "quorum", "--durable"),
    Amqp10Scenario("amqp10-transient", "not durable, 1,000 in flight", "classic"),
    Amqp10Scenario("amqp10-single", "durable, one in flight", "quorum", "--durable --in-flight 1"),
]
THROUGH_AMQP10 = [scenario.name for scenario in AMQP10_SCENARIOS]


def _kafka_row(title: str, unit: Unit, factor: float | None = None) -> Row:
    return Row(title, None, unit, factor, peer=Peer.KAFKA)


def _kafka(record_bytes: int, partitions: int) -> KafkaScenario:
    title = f"{record_bytes:,} B, {partitions} partition{'s' if partitions > 1 else ''}"
    return KafkaScenario(
        f"kafka-{record_bytes}b-{partitions}p",
        record_bytes,
        partitions,
        _kafka_row(f"{title}: produced", Unit.PER_SECOND, factor=1),
        _kafka_row(f"{title}: consumed", Unit.PER_SECOND, factor=1),
        _kafka_row(f"{title}: CPU time for a record produced", Unit.MICROSECONDS),
        _kafka_row(f"{title}: CPU time for a record consumed", Unit.MICROSECONDS),
        _kafka_row(f"{title}: peak resident memory", Unit.MEBIBYTES, factor=5),
    )


def _seeking(name: str, source: str) -> Seeking:
    def rows(by: str) -> tuple[Row, Row]:
        title = f"seek by {by}, stream of {source}"
        median = _kafka_row(f"{title}: median of {SEEKS}", Unit.MILLISECONDS)
        return replace(median, ceiling=10), _kafka_row(f"{title}: worst", Unit.MILLISECONDS)

    return Seeking(name, rows("offset"), rows("time"))


KAFKA_SCENARIOS = [_kafka(size, partitions) for size in (100, 1000) for partitions in (1, 6)]

SEEKS = 100
SEEK_IN_BATCHES = _seeking("kafka-seek", "Kafka batches")
SEEK_IN_MESSAGES = _seeking("kafka-seek-amqp", "single AMQP messages")
SEEKINGS = [SEEK_IN_BATCHES, SEEK_IN_MESSAGES]

REPLAY = "kafka-replay"
LIVE_FLAGS = "--persistent --confirms 1000 --rate 2000"
# By the field of the client's report: alone, and beside a replay.
LIVE_LATENCIES = {
    field: [
        _kafka_row(f"a queue's latency at 2,000/s, persistent, {when}: {title}", Unit.MICROSECONDS)
        for when in ("alone", "beside a replay")
    ]
    for field, title in [("p50", "median"), ("p99", "99%")]
}
REPLAY_RATE = _kafka_row("that replay", Unit.PER_SECOND)
THROUGH_KAFKA = [*(each.name for each in KAFKA_SCENARIOS), *(it.name for it in SEEKINGS), REPLAY]


def _xmpp_row(title: str, unit: Unit, factor: float | None = None) -> Row:
    return Row(title, None, unit, factor, peer=Peer.PROSODY)


def _chat(pairs: int, *, resumable: bool) -> Chat:
    title = f"chat, {pairs} pair{'s' if pairs > 1 else ''}{', resumable' if resumable else ''}"
    return Chat(
        f"xmpp-{'resumable' if resumable else 'chat'}-{pairs}",
        pairs,
        resumable,
        _xmpp_row(title, Unit.PER_SECOND, factor=3),
        _xmpp_row(f"{title}: CPU time for a message", Unit.MICROSECONDS),
        _xmpp_row(f"{title}: the client's share of one core", Unit.PERCENT),
    )


CHATS = [_chat(pairs, resumable=resumable) for resumable in (False, True) for pairs in (1, 10)]
# How many messages a pair may have in flight. Each server gets the one that is fastest for it.
# Prosody cannot resume a session that has more than 500 unacknowledged.
CHAT_WINDOWS = (20, 100, 500)

XMPP_IDLE = "xmpp-idle"
XMPP_IDLE_CONNECTIONS = 2000
XMPP_IDLE_MEMORY = _xmpp_row(
    f"{XMPP_IDLE_CONNECTIONS:,} idle connections: memory each", Unit.KIBIBYTES, factor=1
)
THROUGH_XMPP = [*(chat.name for chat in CHATS), XMPP_IDLE]

OUTBOX = "outbox"
OUTBOX_BACKLOG = Row("outbox, a backlog of 1M rows", None, Unit.PER_SECOND, floor=20_000)
# By the rows in a transaction.
OUTBOX_LIVE = {
    rows: [
        Row(f"outbox, 8 writers of {rows} a transaction: {what}", None, Unit.PER_SECOND)
        for what in ("written", "relayed")
    ]
    for rows in (1, 100)
}
# By the rows that are parked.
OUTBOX_LATENCIES = {
    parked: [
        Row(f"outbox, insert to delivery, {when}: {which}", None, Unit.MILLISECONDS, ceiling=limit)
        for which in ("median", "99%")
    ]
    for parked, when, limit in [(0, "idle", 20), (100_000, "100,000 parked", None)]
}

WAYBILL_ONLY = [
    OUTBOX,
    DEEP,
    *(share.name for share in SHARES),
    *(watched.name for watched in WATCHED),
    HISTORY,
    UNRELATED,
    DELAYED,
    SELECTOR,
    ELECTIONS,
    CATCH_UP,
    SEEK_IN_MESSAGES.name,
    REPLAY,
]
PEERS = {scenario.name: scenario.row.peer for scenario in SCENARIOS} | {
    **{each.scenario.name: Peer.RABBITMQ for each in REPLICATED},
    **{failover.name: Peer.RABBITMQ for failover in FAILOVERS},
    **dict.fromkeys(THROUGH_AMQP10, Peer.RABBITMQ),
    BACKLOG: Peer.RABBITMQ,
    IDLE: Peer.MOSQUITTO,
    **{scenario.name: Peer.KAFKA for scenario in KAFKA_SCENARIOS},
    SEEK_IN_BATCHES.name: Peer.KAFKA,
    **dict.fromkeys(THROUGH_XMPP, Peer.PROSODY),
}
NAMES = [*PEERS, *THROUGH_JMS, *WAYBILL_ONLY]
THROUGH_GO = [
    *(scenario.name for scenario in SCENARIOS if scenario.client is Client.GO),
    DELAYED,
    SELECTOR,
    *(failover.name for failover in FAILOVERS),
    CATCH_UP,
    SEEK_IN_MESSAGES.name,
]
ROWS = [
    *(scenario.row for scenario in SCENARIOS),
    *(row for scenario in JMS_SCENARIOS for row in scenario.rows),
    *(row for scenario in AMQP10_SCENARIOS for row in scenario.rows),
    BACKLOG_MEMORY,
    BACKLOG_RESTART,
    DEEP_MEMORY,
    DEEP_RESTART,
    DEEP_FILLING,
    DEEP_DRAINING,
    IDLE_MEMORY,
    IDLE_SUBSCRIBED_MEMORY,
    *(share.row for share in SHARES),
    *(row for watched in WATCHED for row in (watched.share, watched.cpu)),
    *HISTORY_SHARES,
    UNRELATED_SHARE,
    DELAYED_MEMORY,
    DELAYED_P999,
    DELAYED_WORST,
    SELECTOR_SEARCH,
    SELECTOR_STALL,
    *(each.scenario.row for each in REPLICATED),
    *(row for failover in FAILOVERS for row in (failover.median, failover.worst)),
    ELECTION_COUNT,
    CATCH_UP_TIME,
    CATCH_UP_STALL,
    *(row for scenario in KAFKA_SCENARIOS for row in scenario.rows),
    *(row for seeking in SEEKINGS for row in seeking.by_offset + seeking.by_time),
    *(row for rows in LIVE_LATENCIES.values() for row in rows),
    REPLAY_RATE,
    *(row for chat in CHATS for row in chat.rows),
    XMPP_IDLE_MEMORY,
    OUTBOX_BACKLOG,
    *(row for rows in [*OUTBOX_LIVE.values(), *OUTBOX_LATENCIES.values()] for row in rows),
]
