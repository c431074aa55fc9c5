"""Exchanges and bindings."""

from urllib.parse import urljoin

from support.client import drain, texts


def test_an_exchange_is_declared_listed_and_deleted(host, queue):
    wanted = {"type": "topic", "durable": True}
    assert [host.status("PUT", "exchanges", "orders", json=wanted) for _ in range(2)] == [201, 204]
    assert wanted.items() <= host.get("exchanges", "orders").items()
    listed = [each["name"] for each in host.get("exchanges")]
    assert (listed[0], listed[-1]) == ("", "orders")
    host.post("bindings", "e", "orders", "q", queue)
    assert "in use" in host.refusal(400, "DELETE", "exchanges", "orders", params="if-unused=true")

    assert [host.status("DELETE", "exchanges", "orders") for _ in range(2)] == [204, 404]


def test_the_brokers_own_exchanges_stay_and_an_unknown_type_is_named(host):
    assert "system" in host.refusal(401, "DELETE", "exchanges", "amq.topic")
    assert "default" in host.refusal(401, "DELETE", "exchanges", "amq.default")
    assert "x-random" in host.refusal(400, "PUT", "exchanges", "dice", json={"type": "x-random"})


def test_every_queue_is_bound_to_the_default_exchange(host, queue):
    [binding] = host.get("bindings")

    assert (binding["source"], binding["destination"], binding["routing_key"]) == ("", queue, queue)
    assert host.get("queues", queue, "bindings") == [binding]
    assert host.get("exchanges", "amq.default", "bindings", "source") == [binding]
    assert host.status("DELETE", "bindings", "e", "amq.default", "q", queue, queue) == 401


def test_bindings_route_through_a_chain_of_exchanges(host, channel, queue):
    host.post("bindings", "e", "amq.topic", "e", "amq.fanout", routing_key="eu.#")
    host.post("bindings", "e", "amq.fanout", "q", queue)

    for key in ["us.paid", "eu.paid"]:
        channel.basic_publish("amq.topic", key, key)

    assert texts(drain(channel, queue)) == ["eu.paid"]
    [inward] = host.get("exchanges", "amq.fanout", "bindings", "destination")
    [outward] = host.get("exchanges", "amq.fanout", "bindings", "source")
    assert (inward["properties_key"], outward["properties_key"]) == ("eu.%23", "~")


def test_bindings_between_the_same_two_are_removed_one_by_one(host, channel, queue):
    ends = ["bindings", "e", "amq.headers", "q", queue]
    for key, arguments in [("", {}), ("~", {}), ("a/b é#", {}), ("", {"n": 1}), ("", {"n": 2})]:
        channel.queue_bind(queue, "amq.headers", key, arguments)

    while bindings := host.get(*ends):
        assert host.get(*ends, bindings[0]["properties_key"]) == bindings[0]
        host.delete(*ends, bindings[0]["properties_key"])
        assert host.get(*ends) == bindings[1:]
    assert host.status("DELETE", *ends, "~") == 404


def test_a_new_binding_is_at_its_location(host, queue):
    wanted = {"routing_key": "a b.#", "arguments": {"note": "x"}}
    made = host.send("POST", "bindings", "e", "amq.topic", "q", queue, json=wanted)

    there = host.api.send("GET", urljoin(made.request.path_url, made.headers["Location"]))

    assert made.status_code == 201
    assert wanted.items() <= there.json().items()


def test_a_binding_to_nothing_names_what_is_missing(host, queue):
    assert "exchange 'gone'" in host.refusal(404, "POST", "bindings", "e", "gone", "q", queue)
    assert "destination_type" in host.refusal(400, "POST", "bindings", "e", "amq.topic", "z", queue)
