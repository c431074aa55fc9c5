"""With lasting sessions, QoS 2 carries each of paho's messages exactly once through `kill -9`."""

import contextlib
import random

import pytest
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from support.broker import LOOPBACK
from support.waiting import wait_until

# Of `--kill-rounds`.
SHARE = 0.1
MESSAGES_EACH_ROUND = 200


@contextlib.contextmanager
def lasting_session(broker, name, version):
    """On reconnecting, this client sends again whatever is unanswered."""
    options = {}
    if version == paho.MQTTv5:
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, protocol=version)
        options = {"clean_start": False, "properties": Properties(PacketTypes.CONNECT)}
        options["properties"].SessionExpiryInterval = 3600
    else:
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=False)
    client.connect(LOOPBACK, broker.mqtt_port, **options)
    yield client
    client.disconnect()


def run_until(condition, what, *clients):
    def exchange_packets(_seconds):
        for client in clients:
            assert client.loop(0.001) == paho.MQTT_ERR_SUCCESS

    wait_until(condition, what, pause=exchange_packets)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", [paho.MQTTv311, paho.MQTTv5], ids=["mqtt3", "mqtt5"])
@pytest.mark.parametrize("topic", ["payments", "$queue/payments"], ids=["topic", "queue"])
def test_each_message_arrives_once_and_in_order(broker, pytestconfig, version, topic):
    received, subscribed, sent_count = [], [], 0
    with (
        lasting_session(broker, "till", version) as till,
        lasting_session(broker, "books", version) as books,
    ):
        books.on_message = lambda _client, _userdata, packet: received.append(int(packet.payload))
        books.on_subscribe = lambda *answer: subscribed.append(answer)
        books.subscribe(topic, qos=2)
        run_until(lambda: subscribed, "SUBACK arrives", till, books)

        for seed in range(max(1, int(pytestconfig.getoption("kill_rounds") * SHARE))):
            target = sent_count + random.Random(seed).randrange(MESSAGES_EACH_ROUND)
            for number in range(sent_count, sent_count + MESSAGES_EACH_ROUND):
                till.publish(topic, number, qos=2)
            sent_count += MESSAGES_EACH_ROUND
            run_until(lambda count=target: len(received) >= count, "more arrive", till, books)
            broker.kill()
            broker.start()
            for client in (till, books):
                client.reconnect()
                # Until then, paho would send a new message ahead of those that it must repeat.
                run_until(client.is_connected, "CONNACK arrives", client)

        till.publish(topic, sent_count, qos=2)
        run_until(lambda: sent_count in received, "the last message arrives", till, books)

    assert received == list(range(sent_count + 1))
