"""`waybill bench` accounts for every message in each protocol. Speed is not tested here."""

import json

import pytest

from support.broker import LOOPBACK, run_waybill

COUNT = 600


def url(broker, protocol):
    return f"{protocol}://{LOOPBACK}:{getattr(broker, f'{protocol}_port')}"


def bench(broker, inlet, outlet, flags=""):
    """The report's counts of messages and of deliveries."""
    urls = ["--url", url(broker, inlet), "--consumer-url", url(broker, outlet)]
    result = run_waybill("bench", "--json", "--count", COUNT, *urls, *flags.split())
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    return report["messages"], report["deliveries"]


@pytest.mark.parametrize("outlet", ["amqp", "mqtt", "stomp"])
@pytest.mark.parametrize("inlet", ["amqp", "mqtt", "stomp"])
def test_any_protocol_reaches_any_other(shared_broker, inlet, outlet):
    assert bench(shared_broker, inlet, outlet) == (COUNT, COUNT)
    assert bench(shared_broker, inlet, outlet, "--persistent --confirms 50") == (COUNT, COUNT)
    assert bench(shared_broker, inlet, outlet, "--fanout 3") == (COUNT, 3 * COUNT)


@pytest.mark.parametrize(
    ("protocol", "flags"),
    [
        ("amqp", "--producers 3 --consumers 2 --confirms 1"),
        ("amqp", "--groups 7 --dedup"),
        ("mqtt", "--qos 2 --producers 3"),
        ("mqtt", "--qos 2 --persistent --mqtt-version 5 --prefetch 10"),
        ("mqtt", "--qos 1 --consumers 3"),
        ("mqtt", "--qos 1 --mqtt-version 5 --groups 7 --dedup"),
        ("mqtt", "--topics 50"),
        ("mqtt", "--size 300000 --max-ahead 4"),
        ("stomp", "--ack auto"),
        ("stomp", "--ack client-individual --consumers 3 --prefetch 10"),
        ("stomp", "--queue-type quorum --groups 7 --dedup"),
        ("stomp", "--size 300000 --max-ahead 4"),
    ],
)
def test_every_message_arrives(shared_broker, protocol, flags):
    assert bench(shared_broker, protocol, protocol, flags) == (COUNT, COUNT)


def test_a_queue_that_mqtt_fills_is_drained_by_amqp(shared_broker):
    fill = "--queue readings --consumers 0 --qos 1"
    assert bench(shared_broker, "mqtt", "amqp", fill) == (COUNT, 0)
    assert bench(shared_broker, "amqp", "amqp", "--queue readings --drain") == (COUNT, COUNT)


@pytest.mark.parametrize("protocol", ["mqtt", "stomp"])
def test_messages_that_go_to_another_broker_are_lost(shared_broker, broker, protocol):
    urls = ["--url", url(shared_broker, protocol), "--consumer-url", url(broker, protocol)]
    result = run_waybill("bench", *urls, "--count", 5, "--timeout", 1)
    assert result.returncode == 1
    assert "message 0 of producer 0 is lost" in result.stderr


@pytest.mark.parametrize("protocol", ["mqtt", "stomp"])
def test_a_refused_login_is_reported_without_the_password(shared_broker, protocol):
    result = run_waybill(
        "bench", "--url", url(shared_broker, protocol).replace("//", "//a:s3cret@")
    )
    assert result.returncode == 1
    assert "the broker refused" in result.stderr
    assert "s3cret" not in result.stderr
