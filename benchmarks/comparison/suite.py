"""Which brokers take part, and the order of the work."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from . import programs, scenarios
from .amqp10 import measure_amqp10
from .brokers import Broker, Mosquitto, RabbitMQ, Waybill
from .charts import draw_charts
from .clusters import Cluster, RabbitMQCluster, WaybillCluster
from .crowds import measure_idle, measure_unrelated
from .deep import measure_deep
from .features import measure_delayed, measure_history, measure_selector, measure_share
from .java_brokers import ActiveMQ, Artemis, Kafka
from .jms import measure_jms
from .kafka import WARM_UPS, bytes_in_a_run, measure_kafka
from .kinds import Client, Peer, Row, Scenario
from .machine import describe_machine
from .measure import excusing_a_peer, measure_backlog, measure_scenario
from .outbox import measure_outbox
from .processes import Command, run
from .prosody import Prosody
from .replication import measure_cluster
from .streams import measure_replay, measure_seeking
from .table import format_tables
from .watching import measure_watched
from .xmpp import measure_chat, measure_xmpp_idle


def peers_of(arguments: argparse.Namespace) -> list[Peer]:
    return [peer for peer in Peer if _names_for(peer.value, arguments)]


def _names_for(broker: str, arguments: argparse.Namespace) -> set[str]:
    """The chosen scenarios that this broker takes part in."""
    chosen: set[str] = arguments.scenarios if arguments.only in (None, broker.lower()) else set()
    if broker == Waybill.name:
        return chosen
    own = [name for name, peer in scenarios.PEERS.items() if peer.value == broker]
    if broker in (ActiveMQ.name, Artemis.name):
        own += scenarios.THROUGH_JMS + scenarios.THROUGH_AMQP10
    return chosen.intersection(own)


def _brokers(
    waybill: Path, jms_home: Path | None, kafka_home: Path | None, arguments: argparse.Namespace
) -> list[Broker]:
    brokers: list[Broker] = []
    if _names_for(Waybill.name, arguments):
        brokers.append(Waybill(waybill, arguments.port_offset))
    if names := _names_for(RabbitMQ.name, arguments):
        home = arguments.rabbitmq_home or programs.install("rabbitmq", "rabbitmq-server=4")
        protocols = [scenario.protocol for scenario in _timed_scenarios(names)]
        brokers.append(RabbitMQ(home.resolve(), arguments.port_offset, protocols))
    if _names_for(Mosquitto.name, arguments):
        home = arguments.mosquitto_home or programs.install("mosquitto", "mosquitto=2")
        brokers.append(Mosquitto(home.resolve(), arguments.port_offset))
    if jms_home and _names_for(ActiveMQ.name, arguments):
        brokers.append(ActiveMQ(jms_home, arguments.port_offset))
    if _names_for(Artemis.name, arguments):
        brokers.append(Artemis(programs.install_artemis(), arguments.port_offset))
    if kafka_home and _names_for(Kafka.name, arguments):
        brokers.append(Kafka(kafka_home, arguments.port_offset))
    if _names_for(Prosody.name, arguments):
        brokers.append(Prosody(arguments.port_offset))
    return brokers


def compare(arguments: argparse.Namespace) -> None:
    programs.WORK_DIR.mkdir(parents=True, exist_ok=True)
    waybill = arguments.waybill.resolve() if arguments.waybill else programs.build_waybill()
    clients: dict[Client, Command] = {Client.WAYBILL_BENCH: [waybill, "bench", "--json"]}
    client_versions, jms_home, kafka_home = [], None, None
    for client, folder, names in [
        (Client.GO, "goclient", scenarios.THROUGH_GO),
        (Client.AMQP10, "amqp10client", scenarios.THROUGH_AMQP10),
    ]:
        if arguments.scenarios.intersection(names):
            clients[client] = [programs.build_go_client(folder)]
            client_versions.append(run([*clients[client], "--version"]).strip())
    if arguments.scenarios.intersection(scenarios.THROUGH_JMS) or Peer.ACTIVEMQ in peers_of(
        arguments
    ):
        jms_home = programs.build_jms_client()
        clients[Client.JMS] = programs.java_command(jms_home, "load.Main")
        java = run(["java", "--version"]).splitlines()[0]
        client_versions.append(f"{Client.JMS.value} {programs.activemq_version(jms_home)}, {java}")
    if arguments.scenarios.intersection(scenarios.THROUGH_KAFKA):
        kafka_home = programs.install_kafka()
        for client in (Client.KAFKA_PRODUCER, Client.KAFKA_CONSUMER):
            main_class = f"org.apache.kafka.tools.{client.value}"
            # The heap of their scripts.
            clients[client] = programs.kafka_command(kafka_home, main_class, "-Xmx512M")
        java = run(["java", "--version"]).splitlines()[0]
        client_versions.append(f"Kafka's tools {programs.kafka_version(kafka_home)}, {java}")
    brokers = _brokers(waybill, jms_home, kafka_home, arguments)

    ours: dict[Row, float] = {}
    theirs: dict[Row, float] = {}
    try:
        for broker in brokers:
            _measure(broker, clients, arguments, ours if isinstance(broker, Waybill) else theirs)
    finally:
        print(format_tables(theirs, ours))
    charts = draw_charts(theirs, ours, arguments.charts)
    versions = [f"{broker.name} {broker.version()}" for broker in brokers] + client_versions
    print(f"\n- Machine: {describe_machine(programs.WORK_DIR)}")
    print(f"- Versions: {'; '.join(versions)}")
    if charts:
        print(f"- Charts: {', '.join(map(str, charts))}")
    replicated = {each.scenario.name for each in scenarios.REPLICATED}
    if _timed_scenarios(arguments.scenarios) or replicated & arguments.scenarios:
        print(
            f"- Timed rows: the median of {arguments.repeats} x {arguments.seconds:g} s after a "
            "warm-up, with 100-byte bodies; in AMQP and STOMP, prefetch 2,000 and one "
            "acknowledgement for 500 messages"
        )
    if arguments.scenarios.intersection(scenarios.THROUGH_JMS):
        print(
            f"- JMS: the median of {arguments.repeats} x {arguments.seconds:g} s after a warm-up, "
            "with persistent 100-byte bodies and one consumer, which acknowledges in the way "
            "that suits each broker best"
        )
    if kafka_home:
        print(
            f"- Kafka: the median of {arguments.repeats} runs after {WARM_UPS} to warm up, each of "
            f"{bytes_in_a_run(arguments.records) / 1e6:g} MB; seeks and replays in one partition "
            f"of {arguments.records:,} records of 100 bytes. Only Waybill syncs before it "
            "acknowledges. Resident memory leaves out the page cache, which both read from"
        )
    if any(chat.name in arguments.scenarios for chat in scenarios.CHATS):
        print(
            f"- XMPP: the median of {arguments.repeats} x {arguments.seconds:g} s after a warm-up, "
            "with 100-byte bodies, and as many in flight as suits each server best. Only Waybill "
            "stores and syncs each message before it delivers it"
        )
    if Peer.MOSQUITTO in peers_of(arguments):
        print(
            "- MQTT: each broker has the pace and window that suit it best. Mosquitto "
            "keeps lasting sessions in memory; Waybill syncs each message before it acknowledges"
        )


def _timed_scenarios(names: set[str]) -> list[Scenario]:
    return [scenario for scenario in scenarios.SCENARIOS if scenario.name in names]


def _measure(
    broker: Broker,
    clients: Mapping[Client, Command],
    arguments: argparse.Namespace,
    figures: dict[Row, float],
) -> None:
    names = _names_for(broker.name, arguments)
    if timed := _timed_scenarios(names):
        with broker.running():
            for scenario in timed:
                client = clients[scenario.client]
                with excusing_a_peer(broker):
                    figures[scenario.row] = measure_scenario(
                        broker, scenario, client, arguments.seconds, arguments.repeats
                    )
    if through_jms := [each for each in scenarios.JMS_SCENARIOS if each.name in names]:
        with broker.running():
            for each in through_jms:
                figures |= measure_jms(
                    broker, each, clients[Client.JMS], arguments.seconds, arguments.repeats
                )
    if through_amqp10 := [each for each in scenarios.AMQP10_SCENARIOS if each.name in names]:
        with broker.running():
            for one in through_amqp10:
                figures |= measure_amqp10(
                    broker, one, clients[Client.AMQP10], arguments.seconds, arguments.repeats
                )
    figures |= _measure_streams(broker, names, clients, arguments)
    if scenarios.BACKLOG in names:
        with broker.running():
            figures |= measure_backlog(broker, clients[Client.WAYBILL_BENCH])
    if scenarios.IDLE in names:
        figures |= measure_idle(broker)
    for chat in scenarios.CHATS:
        if chat.name in names:
            figures |= measure_chat(broker, chat, arguments.seconds, arguments.repeats)
    if scenarios.XMPP_IDLE in names:
        figures |= measure_xmpp_idle(broker)
    if isinstance(broker, Waybill):
        figures |= _measure_features(broker, clients, arguments)
    if cluster := _cluster_of(broker, arguments.port_offset):
        figures |= measure_cluster(cluster, names, clients, arguments.seconds, arguments.repeats)


def _measure_streams(
    broker: Broker,
    names: set[str],
    clients: Mapping[Client, Command],
    arguments: argparse.Namespace,
) -> dict[Row, float]:
    """Each has a new broker, so that no peak of memory is another's."""
    figures: dict[Row, float] = {}
    records, repeats = arguments.records, arguments.repeats
    for scenario in scenarios.KAFKA_SCENARIOS:
        if scenario.name in names:
            with broker.running():
                figures |= measure_kafka(broker, scenario, clients, records, repeats)
    for seeking in scenarios.SEEKINGS:
        if seeking.name in names:
            with broker.running():
                figures |= measure_seeking(broker, seeking, clients, records)
    if scenarios.REPLAY in names:
        with broker.running():
            figures |= measure_replay(broker, clients, records, arguments.seconds, repeats)
    return figures


def _cluster_of(broker: Broker, port_offset: int) -> Cluster | None:
    if isinstance(broker, Waybill):
        return WaybillCluster(broker.binary, port_offset)
    return RabbitMQCluster(broker.home, port_offset) if isinstance(broker, RabbitMQ) else None


def _measure_features(
    broker: Waybill, clients: Mapping[Client, Command], arguments: argparse.Namespace
) -> dict[Row, float]:
    figures = {}
    bench, seconds, repeats = clients[Client.WAYBILL_BENCH], arguments.seconds, arguments.repeats
    for share in scenarios.SHARES:
        if share.name in arguments.scenarios:
            with broker.running():
                figures[share.row] = measure_share(broker, share, bench, seconds, repeats)
    for watched in scenarios.WATCHED:
        if watched.name in arguments.scenarios:
            with broker.running():
                figures |= measure_watched(broker, watched, bench, seconds, repeats)
    if scenarios.HISTORY in arguments.scenarios:
        figures |= measure_history(broker, bench, seconds, repeats)
    if scenarios.UNRELATED in arguments.scenarios:
        figures[scenarios.UNRELATED_SHARE] = measure_unrelated(broker, bench, seconds, repeats)
    if scenarios.DEEP in arguments.scenarios:
        figures |= measure_deep(broker, bench, repeats)
    if scenarios.OUTBOX in arguments.scenarios:
        figures |= measure_outbox(broker, arguments.port_offset, seconds)
    if scenarios.DELAYED in arguments.scenarios:
        with broker.running():
            figures |= measure_delayed(broker, clients[Client.GO])
    if scenarios.SELECTOR in arguments.scenarios:
        with broker.running():
            figures |= measure_selector(broker, clients[Client.GO])
    return figures
