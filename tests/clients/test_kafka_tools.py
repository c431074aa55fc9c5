"""Kafka's console and admin tools: the classes that its scripts in `bin/` start."""

import contextlib
import json
import re

import pytest

from support.kafka import Consumer
from support.kafka_java import addresses, run_java
from support.kafka_wire import EARLIEST, Record, Wire, checked, now_millis
from support.waiting import wait_until

pytestmark = pytest.mark.timeout(400)
# Each tool costs the start of a JVM.
slow = pytest.mark.usefixtures("all_kafka")


class Tool:
    def __init__(self, broker, name):
        self.main = f"org.apache.kafka.tools.{name}"
        self.server = f"--bootstrap-server {addresses(broker)}"

    def attempt(self, arguments, stdin=""):
        """The broker's address comes first, unless `{server}` says where."""
        line = arguments if "{server}" in arguments else f"{{server}} {arguments}"
        return run_java(self.main, *line.replace("{server}", self.server).split(), stdin=stdin)

    def __call__(self, arguments="", stdin=""):
        """What it prints. Some exit with 0 whatever has happened."""
        result = self.attempt(arguments, stdin)
        assert result.returncode == 0, result
        assert not re.search("Error:|ERROR|Exception", result.stdout + result.stderr), result
        return result.stdout


def table(printed, *columns):
    headings, *rows = (line.split() for line in printed.splitlines() if line.strip())
    return sorted([row[headings.index(column)] for column in columns] for row in rows)


@pytest.fixture
def tool(broker):
    return lambda name: Tool(broker, name)


@pytest.fixture
def wire(broker):
    with Wire(broker) as wire:
        # This logs it in. A slow JVM would outlast the time that it has for that.
        wire.call("Metadata")
        yield wire


@pytest.fixture
def now():
    return now_millis()


@pytest.fixture
def orders(wire, now):
    """A topic with five records, a second apart."""
    checked(wire.create("orders"))
    wire.append("orders", *(Record(b"%d" % it, timestamp=now + 1000 * it) for it in range(5)))


def test_console_consumer_prints_what_the_console_producer_was_given(tool):
    parsed = "--reader-property parse.key=true --reader-property parse.headers=true"
    shown = " ".join(f"--formatter-property print.{it}=true" for it in ("headers", "key"))
    lines = "colour:red\ta\tone\ncolour:blue\tb\ttwo\n"

    tool("ConsoleProducer")(f"--topic orders {parsed}", stdin=lines)

    consume = tool("consumer.ConsoleConsumer")
    assert consume(f"--topic orders --from-beginning --max-messages 2 {shown}") == lines


@slow
def test_topics(tool):
    topics = tool("TopicCommand")

    topics("--create --topic orders --partitions 2 --config retention.ms=60000")
    topics("--alter --topic orders --partitions 3")

    assert topics("--list") == "orders\n"
    summary, *partitions = topics("--describe --topic orders").splitlines()
    assert re.search("PartitionCount: 3\tReplicationFactor: 1\t.*retention.ms=60000", summary)
    assert ["Leader: 0\tReplicas: 0\tIsr: 0" in line for line in partitions] == [True] * 3
    assert topics("--describe --under-replicated-partitions") == ""
    assert "already exists" in topics.attempt("--create --topic orders").stdout
    topics("--delete --topic orders")
    assert not topics("--list").strip()


@slow
@pytest.mark.usefixtures("orders")
def test_consumer_groups_describes_a_member_and_its_lag(tool, broker, wire):
    groups = tool("consumer.group.ConsumerGroupCommand")
    checked(wire.commit_offset("billing", "orders", 2))
    with contextlib.closing(Consumer(broker, group_id="billing", client_id="clerk")) as member:
        member.subscribe(["orders"])
        member.take(3)

        assert table(groups("--list --state"), "GROUP", "STATE") == [["billing", "Stable"]]
        offsets = groups("--describe --group billing")
        members = groups("--describe --group billing --members")
        refusal = groups.attempt("--delete --group billing")

    columns = ["TOPIC", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CLIENT-ID"]
    assert table(offsets, *columns) == [["orders", "2", "5", "3", "clerk"]]
    assert table(members, "CLIENT-ID", "#PARTITIONS") == [["clerk", "1"]]
    assert "GroupNotEmptyException" in refusal.stdout + refusal.stderr


@slow
@pytest.mark.usefixtures("orders")
def test_consumer_groups_resets_offsets_and_deletes(tool, wire):
    groups = tool("consumer.group.ConsumerGroupCommand")

    def offset_after(arguments):
        groups(f"--group billing --topic orders {arguments}")
        return wire.committed("billing", "orders").committed_offset

    assert offset_after("--reset-offsets --execute --to-latest") == 5
    assert offset_after("--reset-offsets --execute --shift-by -2") == 3
    assert offset_after("--reset-offsets --execute --to-datetime 2020-01-01T00:00:00.000") == 0
    assert offset_after("--delete-offsets") == -1
    checked(wire.commit_offset("billing", "orders", 1))
    assert groups("--list") == "billing\n"
    assert "successful" in groups("--delete --group billing")
    assert groups("--list") == ""


@slow
@pytest.mark.usefixtures("orders")
def test_configs(tool):
    configs = tool("ConfigCommand")

    configs(
        "--topic orders --alter --add-config retention.ms=60000,cleanup.policy=[compact,delete]"
    )
    configs("--topic orders --alter --delete-config retention.ms")

    described = configs("--topic orders --describe")
    assert re.findall(r"^  (\S+)", described, re.MULTILINE) == ["cleanup.policy=compact,delete"]
    assert "retention.bytes=-1" in configs("--topic orders --describe --all")
    assert "num.partitions=1" in configs("--broker 0 --describe --all")
    refusal = configs.attempt("--topic orders --alter --add-config no.such=1")
    assert refusal.returncode != 0
    assert "no.such" in refusal.stderr


@slow
@pytest.mark.usefixtures("orders")
def test_get_offsets(tool, now):
    offsets = tool("GetOffsetShell")

    assert offsets() == "orders:0:5\n"
    assert offsets("--topic orders --time earliest") == "orders:0:0\n"
    assert offsets("--topic orders --time max-timestamp") == "orders:0:4\n"
    assert offsets(f"--topic orders --time {now + 1500}") == "orders:0:2\n"


@slow
@pytest.mark.usefixtures("orders")
def test_delete_records(tool, wire, tmp_path):
    wanted = tmp_path / "offsets.json"
    partitions = [{"topic": "orders", "partition": 0, "offset": 3}]
    wanted.write_text(json.dumps({"version": 1, "partitions": partitions}))

    printed = tool("DeleteRecordsCommand")(f"--offset-json-file {wanted}")

    assert "low_watermark: 3" in printed
    assert wire.offset("orders", EARLIEST) == 3


@slow
@pytest.mark.usefixtures("orders")
def test_transactions(tool, wire):
    transactions = tool("TransactionsCommand")
    wire.append("orders", b"open", writer=wire.new_writer("till"))

    listed = transactions("list")
    described = transactions("describe --transactional-id till")
    producers = transactions("describe-producers --topic orders --partition 0")

    assert table(listed, "TransactionalId", "TransactionState") == [["till", "Ongoing"]]
    assert table(described, "TopicPartitions") == [["orders-0"]]
    assert table(producers, "CurrentTransactionStartOffset") == [["5"]]
    assert table(transactions("find-hanging --broker-id 0"), "Topic") == []
    transactions("forceTerminateTransaction --transactionalId till")
    wait_until(lambda: wire.offset("orders", committed=True) == 6, "it is aborted")


@slow
def test_cluster(tool, broker, wire):
    cluster = tool("ClusterTool")

    assert cluster("cluster-id {server}") == f"Cluster ID: {wire.call('Metadata').cluster_id}\n"
    endpoints = table(cluster("list-endpoints {server}"), "ID", "HOST", "PORT")
    assert endpoints == [["0", broker.host, str(broker.kafka_port)]]
    assert re.search(r"LeaderId: +0\n", tool("MetadataQuorumCommand")("describe --status"))
    features = tool("FeatureCommand")("describe")
    assert re.search(r"transaction\.version.*FinalizedVersionLevel: 2", features)


@slow
@pytest.mark.usefixtures("orders")
def test_log_dirs(tool):
    report = json.loads(tool("LogDirsCommand")("--describe").splitlines()[-1])

    [partition] = report["brokers"][0]["logDirs"][0]["partitions"]
    assert partition["partition"] == "orders-0"
    assert partition["size"] > 0


@slow
def test_broker_api_versions(tool, broker):
    printed = tool("BrokerApiVersionsCommand")()

    assert printed.startswith(f"{addresses(broker)} (id: 0 ")
    assert re.search(r"Fetch\(1\): 4 to \d+ \[usable: \d+\]", printed)
    assert "ConsumerGroupHeartbeat(68): UNSUPPORTED" in printed
