"""A client that says nothing for one and a half times its keep-alive is gone."""

import select
import time

import pytest

from support.features import takes_at_least
from support.mqtt.wire import V3_1_1, Code, Will


@pytest.mark.waybill_only
def test_silent_clients_are_closed_as_if_the_network_had_failed(mqtt, topic):
    """v5 3.1.2-22, 3.2.2-22; v3 3.1.2-24. A keep-alive of 0 is none."""
    watcher, patient = mqtt.subscriber(topic), mqtt.raw(keep_alive=0)
    began = time.monotonic()
    with takes_at_least(1500):
        new = mqtt.raw(keep_alive=1, will=Will(topic, "new"))
        old = mqtt.raw(keep_alive=1, will=Will(topic, "old"), version=V3_1_1)
        new.expect_closed(Code.KEEP_ALIVE_TIMEOUT)
    old.expect_closed()
    # Not a test of speed: the time only has to be nearer to this keep-alive than to any default.
    assert time.monotonic() - began < 8
    assert "server_keep_alive" not in new.connack.properties
    assert {each.text for each in watcher.take(2)} == {"new", "old"}
    patient.ping()


@pytest.mark.waybill_only
def test_any_packet_keeps_a_client_alive_and_a_delivery_does_not(mqtt, topic):
    pinger, publisher = mqtt.raw(keep_alive=1), mqtt.raw(keep_alive=1)
    listener = mqtt.raw(keep_alive=1, will=Will(f"{topic}/will"))
    listener.subscribe(topic, 0)
    watcher = mqtt.raw()
    watcher.subscribe(f"{topic}/will")

    for _ in range(100):
        pinger.ping()
        publisher.send(publisher.wire.publish(topic, "chatter"))
        if select.select([watcher.socket], [], [], 0.1)[0]:
            break
    assert not watcher.is_quiet(), "the listener is still connected"
    assert watcher.next().text == "gone"
    pinger.ping()
    publisher.ping()
