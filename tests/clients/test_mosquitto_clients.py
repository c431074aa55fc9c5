"""mosquitto_pub, mosquitto_sub and mosquitto_rr, in each version of MQTT."""

import pytest

from support.broker import LOOPBACK
from support.programs import output_of
from support.protocols import Mqtt5
from support.protocols.base import Message, Topic
from support.waiting import PATIENCE_SECONDS, wait_until

pytestmark = pytest.mark.parametrize("version", ["31", "311", "5"])


@pytest.fixture
def mosquitto(spawn, broker, version):
    def mosquitto(tool, words):
        address = ["-h", LOOPBACK, "-p", broker.mqtt_port]
        return spawn(f"mosquitto_{tool}", *address, "-V", version, *words.split())

    return mosquitto


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_subscriber_gets_a_binary_message(mosquitto, qos):
    body = bytes(range(256))
    subscriber = mosquitto("sub", f"-t sensors/+/raw -q {qos} -C 1 -F %t,%q,%x")

    # mosquitto_sub does not say when it has subscribed.
    def publish_and_look():
        output_of(mosquitto("pub", f"-t sensors/hall/raw -q {qos} -s"), body)
        return subscriber.poll() is not None

    wait_until(publish_and_look, "the subscriber has a message")

    assert output_of(subscriber).decode() == f"sensors/hall/raw,{qos},{body.hex()}\n"


def test_lasting_session_gets_what_was_sent_before_a_crash(mosquitto, broker):
    session = "-t sensors/# -q 1 -c -i reader"
    output_of(mosquitto("sub", f"{session} -E"))
    for body in ["one", "two", "three"]:
        output_of(mosquitto("pub", f"-t sensors/hall -q 1 -m {body}"))

    broker.kill()
    broker.start()

    assert output_of(mosquitto("sub", f"{session} -C 3")) == b"one\ntwo\nthree\n"


def test_retained_messages_are_replaced_and_cleared(mosquitto):
    for words in ["-t a/1 -m old", "-t a/2 -m gone", "-t a/1 -m new", "-t a/2 -n", "-t b -m last"]:
        output_of(mosquitto("pub", f"{words} -r -q 1"))

    output = output_of(mosquitto("sub", "-t a/# -t b -C 2 -F %t,%r,%p"))

    assert sorted(output.split()) == [b"a/1,1,new", b"b,1,last"]


def test_will_is_published_when_the_client_is_killed(mosquitto, broker):
    output_of(mosquitto("pub", "-t greeting -m hello -r -q 1"))
    client = mosquitto("sub", "-t greeting --will-topic status --will-payload gone")
    assert client.stdout.readline() == b"hello\n"
    with Mqtt5(broker) as watcher:
        watcher.subscribe(Topic("status"))

        client.kill()

        assert watcher.receive().body == b"gone"


def test_request_gets_its_response(mosquitto, broker, version):
    with Mqtt5(broker) as server:
        server.subscribe(Topic("requests"))
        client = mosquitto("rr", "-t requests -e responses -m ping -q 1")

        request = server.receive()
        server.send(Topic("responses"), Message(request.body.upper()))

        assert request.reply_to == ("responses" if version == "5" else None)
        assert output_of(client) == b"PING\n"


def test_queue_keeps_a_message_for_a_later_worker(mosquitto):
    output_of(mosquitto("pub", "-t $queue/jobs -q 1 -m resize"))

    assert output_of(mosquitto("sub", "-t $queue/jobs -q 1 -C 1 -v")) == b"$queue/jobs resize\n"


def test_password_is_checked(mosquitto):
    output_of(mosquitto("pub", "-t a -n -u guest -P guest"))

    refused = mosquitto("pub", "-t a -n -u guest -P wrong")

    assert b"bad user name or password" in refused.communicate(timeout=PATIENCE_SECONDS)[1].lower()
    assert refused.returncode != 0
