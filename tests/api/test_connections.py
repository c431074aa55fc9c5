"""Connections and channels."""

import pika
import pytest
from pika.exceptions import ConnectionClosedByBroker

from support.api import path
from support.client import Consumer, connect, unique
from support.described_api import DescribedApi
from support.waiting import wait_until


def connections(host):
    return host.api.get("vhosts", host.name, "connections")


def user_of(host, broker, tags):
    """Its API client, and its AMQP URL."""
    name = unique("user")
    host.api.put("users", name, password="secret", tags=tags)
    host.put("permissions", name, configure=".*", write=".*", read=".*")
    return DescribedApi(broker, name, "secret"), host.url.replace("guest:guest", f"{name}:secret")


def reason_for_closing(connection):
    with pytest.raises(ConnectionClosedByBroker) as closed:
        wait_until(lambda: False, "it is closed", pause=connection.process_data_events)
    return closed.value.reply_code, closed.value.reply_text


def test_a_connection_its_channel_and_its_consumer_name_each_other(host, shared_broker):
    parameters = pika.URLParameters(host.url)
    parameters.client_properties = {"connection_name": "till 7"}
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel(channel_number=5)
        channel.basic_qos(prefetch_count=3)
        Consumer(channel, channel.queue_declare("").method.queue)

        [listed] = connections(host)
        [shown] = host.api.get("connections", listed["name"], "channels")
        [consumer] = host.get("consumers")

        assert listed["user_provided_name"] == listed["client_properties"]["connection_name"]
        assert (listed["port"], listed["channels"]) == (shared_broker.amqp_port, 1)
        assert host.api.get("connections", listed["name"])["user_provided_name"] == "till 7"
        assert shown["name"] == consumer["channel_details"]["name"] == f"{listed['name']} (5)"
        assert (shown["prefetch_count"], shown["consumer_count"]) == (3, 1)
        assert host.api.get("channels", shown["name"]) == shown
        assert host.api.get("vhosts", host.name, "channels") == [shown]


def test_a_client_that_is_closed_hears_the_reason(host, connection):
    route = path("connections", connections(host)[0]["name"])

    assert host.api.send("DELETE", route, headers={"X-Reason": "upgrade"}).status_code == 204

    assert reason_for_closing(connection) == (320, "CONNECTION_FORCED - upgrade")
    wait_until(lambda: host.api.send("GET", route).status_code == 404, "it is gone")


def test_a_user_sees_and_closes_only_its_own_connections(host, shared_broker, connection):
    [others] = connections(host)
    (api, url), (monitor, _) = [
        user_of(host, shared_broker, t) for t in ["management", "monitoring"]
    ]
    own = connect(url)

    [listed] = api.get("connections")
    assert listed["name"] != others["name"]
    assert api.get("overview")["object_totals"]["connections"] == 1
    assert api.send("DELETE", path("connections", others["name"])).status_code == 404
    assert api.send("GET", path("connections", "username", "guest")).status_code == 401
    assert monitor.get("connections", others["name"])["user"] == "guest"
    assert monitor.send("DELETE", path("connections", others["name"])).status_code == 401

    api.delete("connections", "username", listed["user"])
    assert reason_for_closing(own)[0] == 320
    connection.channel().close()
