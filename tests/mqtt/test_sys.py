"""The broker's own figures, under `$SYS`."""

import re

from support.mqtt import both_standards
from support.mqtt.wire import V3_1_1


@both_standards
def test_figures_come_when_they_are_subscribed_to(new_mqtt):
    mqtt = new_mqtt()
    visitors = [mqtt.raw() for _ in range(4)]
    visitors[0].publish("a", "x", retain=True)
    for visitor in visitors:
        visitor.disconnect()
    mqtt.absent_subscriber("b")
    client = mqtt.subscriber("$share/g/c")
    client.subscribe("$SYS/#")

    messages = client.take(9)
    assert all(each.retain for each in messages)
    figures = {each.topic.removeprefix("$SYS/broker/"): each.text for each in messages}
    assert re.fullmatch(r"Waybill \d+\.\d+\.\d+", figures.pop("version"))
    assert re.fullmatch(r"\d+ seconds", figures.pop("uptime"))
    assert figures == {
        "clients/connected": "1",
        "clients/disconnected": "1",
        "clients/total": "2",
        "clients/maximum": "4",
        "subscriptions/count": "3",
        "shared_subscriptions/count": "1",
        "retained messages/count": "1",
    }


def test_figure_comes_again_only_if_it_has_changed(new_mqtt):
    mqtt = new_mqtt()
    client = mqtt.subscriber("$SYS/broker/version")
    client.subscribe("$SYS/broker/clients/connected")
    assert client.take(2)[1].text == "1"
    mqtt.raw(version=V3_1_1)
    update = client.next()
    assert (update.topic, update.text) == ("$SYS/broker/clients/connected", "2")
    assert client.drain() == []
