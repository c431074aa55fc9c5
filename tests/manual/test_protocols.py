"""The samples on the pages about protocols, streams, selectors and transactions."""

import shlex

import pytest
from pika import BasicProperties
from pika.exceptions import ChannelClosedByBroker

from support.jms.jvm import JAKARTA, java_command
from support.kafka_java import kafka_command
from support.waiting import wait_until

runs = pytest.mark.runs

JAVA_PROGRAM = """
import jakarta.jms.*;
import javax.transaction.xa.XAResource;
import org.apache.activemq.*;
import org.apache.activemq.command.XATransactionId;
import org.apache.qpid.jms.JmsConnectionFactory;

class Sample {
    static void send(ConnectionFactory factory, String text) throws Exception {
        try (var connection = factory.createConnection()) {
            send(connection.createSession(false, Session.AUTO_ACKNOWLEDGE), text);
        }
    }

    static void send(Session session, String text) throws Exception {
        session.createProducer(session.createQueue("orders")).send(session.createTextMessage(text));
    }

    public static void main(String[] arguments) throws Exception {
        BODY
    }
}
"""
PREPARE_AND_LEAVE = """
var factory = new ActiveMQXAConnectionFactory("tcp://127.0.0.1:61616");
try (var connection = factory.createXAConnection()) {
    var xid = new XATransactionId();
    xid.setFormatId(131077);
    xid.setGlobalTransactionId(java.util.HexFormat.of().parseHex("0000ffff7f01"));
    xid.setBranchQualifier(new byte[] {0, 1});
    var session = connection.createXASession();
    session.getXAResource().start(xid, XAResource.TMNOFLAGS);
    send(session, "in doubt");
    session.getXAResource().end(xid, XAResource.TMSUCCESS);
    session.getXAResource().prepare(xid);
}
"""


@runs("docs/mqtt.md", "mosquitto_sub")
def test_mosquitto_s_clients_talk(terminal, sample):
    subscribe, publish = sample.splitlines()

    terminal.run(subscribe)
    terminal.until("curl -sf -u guest:guest localhost:15672/api/bindings | grep sensors")
    terminal.run(publish)

    terminal.await_printed("21.5\n")


@runs("docs/redis.md", "PSUBSCRIBE")
def test_redis_s_client_talks(terminal, sample):
    subscribe, publish = sample.splitlines()

    terminal.run(subscribe)
    terminal.await_printed("psubscribe\n")

    assert terminal.run(publish) == "1\n"
    terminal.await_printed("prices/eur\n1.08\n")


@runs("docs/stomp.md", "printf")
def test_stomp_by_hand_sends_a_job(terminal, sample):
    assert "RECEIPT\nreceipt-id:1\n" in terminal.run(sample)
    assert terminal.receive_all("jobs") == ["resize"]


@runs("docs/kafka.md", "kcat")
def test_kcat_reads_what_it_has_written(terminal, sample):
    assert terminal.run(sample) == "hello\n"


@runs("docs/kafka.md", "kafka-configs.sh")
def test_kafka_s_topics_feed_a_topic_and_are_fed_by_one(terminal, sample):
    terminal.add_program("kafka-configs.sh", kafka_command("org.apache.kafka.tools.ConfigCommand"))
    for topic in ("orders", "readings"):
        terminal.run(f"waybill queues create {topic} -a x-queue-type=stream")
    subscriber = "mosquitto_sub -t 'orders/#' -q 1 -c -i reader -v"
    terminal.run(f"{subscriber} -E")

    terminal.run(sample)

    terminal.run("echo eu:paid | kcat -b localhost -t orders -K: -P")
    terminal.run("mosquitto_pub -t sensors/hall -q 1 -m 21.5")
    assert terminal.run(f"{subscriber} -C 1") == "orders/eu paid\n"
    assert terminal.run("kcat -b localhost -t readings -C -c 1") == "21.5\n"


@runs("docs/openwire.md", "ActiveMQConnectionFactory")
@runs("docs/amqp-1-0.md", "JmsConnectionFactory")
@runs("docs/transactions.md", "waybill xa")
def test_both_jms_clients_send_and_a_branch_in_doubt_is_rolled_back(terminal, tmp_path, samples):
    """In one test, since compiling a program is most of its time."""
    openwire, qpid, decide = samples
    body = f'{{ {openwire} send(factory, "OpenWire"); }} {{ {qpid} send(factory, "Qpid"); }}'
    (tmp_path / "Sample.java").write_text(JAVA_PROGRAM.replace("BODY", body + PREPARE_AND_LEAVE))
    terminal.run(shlex.join(java_command(JAKARTA, "Sample.java")))

    terminal.run(decide)

    assert [it["state"] for it in terminal.api("xa")] == ["rolled_back"]
    assert terminal.receive_all("orders") == ["OpenWire", "Qpid"]


def first_bodies(channel, sample, callback, count, then=lambda: None):
    """Runs a sample that begins to consume, with a callback of that name."""
    bodies = []
    exec(sample, {"channel": channel, callback: lambda *delivery: bodies.append(delivery[-1])})
    then()
    wait_until(lambda: len(bodies) >= count, "they arrive", pause=channel.connection.sleep)
    return bodies


@runs("docs/streams.md", "x-queue-type")
def test_a_stream_collects_a_topic_and_is_read_from_its_start(channel, sample):
    def publish():
        channel.basic_publish("amq.topic", "sensors.hall", b"21.5")

    assert first_bodies(channel, sample, "handle", 1, then=publish) == [b"21.5"]
    assert first_bodies(channel, sample, "handle", 1) == [b"21.5"]


@runs("docs/selectors.md", "basic_consume", "invalid selector")
def test_a_selector_chooses_and_a_bad_one_is_explained(channel, samples):
    consume, refusal = samples
    wanted = {"region": "uk", "total": 101, "x-tenant": "acme"}
    channel.queue_declare("orders", durable=True)
    for change in [{"region": "us"}, {"total": 100}, {"x-tenant": "other"}, {}]:
        properties = BasicProperties(headers=wanted | change)
        channel.basic_publish("", "orders", str(change) if change else "wanted", properties)

    assert first_bodies(channel, consume, "on_order", 1) == [b"wanted"]
    with pytest.raises(ChannelClosedByBroker) as refused:
        channel.basic_consume("orders", print, arguments={"x-selector": "region IN ('eu', 7)"})
    assert refusal.strip() in refused.value.reply_text
