"""Listing, grouping, replaying and discarding dead letters."""

from support.api import path
from support.client import confirming_channel, declare_exchange, declare_queue, drain, texts, unique
from support.features import (
    await_message,
    await_status,
    dead_letters_to,
    deaths,
    declare_with,
    queue_and_dead_letters,
    queue_with,
    reject_next,
    store,
)


def desk(api, queue, act, **order):
    return api.post("dead-letters", "/", queue, act, **order)


def listed(api):
    return {each["name"]: each for each in api.get("dead-letters")}


def test_lists_where_dead_letters_end_and_neither_half_of_a_retry_loop(api, channel):
    work, dead = queue_and_dead_letters(channel)
    fanout, caught = declare_exchange(channel, "fanout"), declare_queue(channel)
    channel.queue_bind(caught, fanout)
    queue_with(channel, dead_letter_exchange=fanout)
    retry = queue_with(channel, message_ttl=1000, **dead_letters_to(work))
    own = declare_with(channel, name := unique("q"), **dead_letters_to(name)).queue

    assert {work, dead, caught, retry, own} & listed(api).keys() == {dead, caught}


def test_lists_the_end_of_a_policy_for_all_queues_and_of_an_alternate_exchange(api, channel):
    other, dead = declare_exchange(channel, "fanout"), declare_queue(channel, durable=True)
    channel.exchange_declare(first := unique("x"), arguments={"alternate-exchange": other})
    channel.queue_bind(dead, other)
    work, definition = declare_queue(channel), {"dead-letter-exchange": first}
    api.put("policies", "/", first, pattern=f"^({work}|{dead})$", definition=definition)

    assert {work, dead} & listed(api).keys() == {dead}


def test_deaths_before_a_move_make_no_cycle(api, channel):
    failed = declare_queue(channel, durable=True)
    work = queue_with(channel, message_ttl=0, **dead_letters_to(failed))
    delay = queue_with(channel, message_ttl=0, **dead_letters_to(work))
    store(channel, delay, "job")
    await_status(channel, failed, waiting=1)

    api.post("queues", "/", failed, "move", all=True, to=delay)

    letter = await_message(channel, failed)
    assert deaths(letter) == [(work, "expired", 2), (delay, "expired", 2)]


def test_groups_by_origin_and_cause(api, channel):
    orders, dead = queue_and_dead_letters(channel)
    quotes = queue_with(channel, message_ttl=0, **dead_letters_to(dead))
    store(channel, quotes, "q1", "q2")
    store(channel, orders, "o1")
    reject_next(channel, orders)
    store(channel, dead, "stray")
    await_status(channel, dead, ready=4)

    summary = api.get("dead-letters", "/", dead)

    groups = [(each["origin"], each["cause"], each["count"]) for each in summary["groups"]]
    assert groups == [(quotes, "expired", 2), (None, None, 1), (orders, "rejected", 1)]
    assert (summary["messages"], summary["complete"]) == (4, True)
    [letter] = api.get("queues", "/", dead, "messages", cause="rejected")["items"]
    assert (letter["payload"], letter["deaths"][0]["queue"]) == ("o1", orders)


def test_a_replay_reaches_only_its_origin_with_the_address_that_it_had(api, channel, post):
    orders, dead = queue_and_dead_letters(channel)
    exchange, audit = declare_exchange(channel, "topic"), declare_queue(channel)
    for queue in (orders, audit):
        channel.queue_bind(queue, exchange, "#")
    post("orders.new", "poison", exchange=exchange, dedup="o-1", ttl=60_000)
    reject_next(channel, orders)
    await_status(channel, dead, ready=1)

    assert desk(api, dead, "replay", all=True)["count"] == 1

    again = await_message(channel, orders)
    assert (again.method.exchange, again.method.routing_key) == (exchange, "orders.new")
    assert (deaths(again), again.properties.expiration) == ([(orders, "rejected", 1)], None)
    await_status(channel, dead, waiting=0, moved=1)
    await_status(channel, audit, entered=1)

    channel.basic_reject(again.tag, requeue=False)
    assert deaths(await_message(channel, dead)) == [(orders, "rejected", 2)]


def test_a_replayed_message_gets_all_its_tries_again(api, channel):
    orders, dead = queue_and_dead_letters(channel, delivery_limit=1)
    store(channel, orders, "poison")
    for replays in range(2):
        for _ in range(2):
            reject_next(channel, orders, requeue=True)
        await_status(channel, dead, ready=1, moved=replays)
        desk(api, dead, "replay", origin=orders, cause="delivery_limit")

    await_status(channel, orders, ready=1, dead_lettered=2)


def test_a_replay_ends_though_its_messages_die_again_at_once(api, channel):
    quotes, dead = queue_and_dead_letters(channel, message_ttl=0)
    store(channel, quotes, "q1", "q2")
    await_status(channel, dead, ready=2)

    result = desk(api, dead, "replay", all=True)

    assert (result["count"], result["more"]) == (2, False)
    await_status(channel, dead, ready=2, moved=2)


def test_a_replay_in_slices_takes_each_message_once(api, channel):
    quotes, dead = queue_and_dead_letters(channel, message_ttl=0)
    store(channel, quotes, "q1", "q2", "q3")
    await_status(channel, dead, ready=3)

    first = desk(api, dead, "replay", all=True, limit=2)
    await_status(channel, dead, ready=3, moved=2)
    second = desk(api, dead, "replay", all=True, limit=2, up_to=first["up_to"])

    assert (first["more"], second["count"], second["more"]) == (True, 1, False)


def test_what_has_no_origin_is_left_and_named(api, channel):
    gone, dead = queue_and_dead_letters(channel, message_ttl=0)
    store(channel, gone, "orphan")
    await_status(channel, dead, ready=1)
    channel.queue_delete(gone)
    forged = {"x-death": [{"queue": declare_queue(channel), "reason": "rejected", "count": 1}]}
    store(channel, dead, "stray", headers=forged)

    result = desk(api, dead, "replay", all=True)

    assert (result["count"], result["left_count"]) == (0, 2)
    assert gone in result["left"][0]["reason"]
    assert "not a dead letter" in result["left"][1]["reason"]
    assert texts(drain(channel, dead)) == ["orphan", "stray"]


def test_a_discard_needs_a_reason_and_is_counted_and_audited(api, channel):
    quotes, dead = queue_and_dead_letters(channel, message_ttl=0)
    store(channel, quotes, "junk", "keep")
    await_status(channel, dead, ready=2)
    junk = api.get("queues", "/", dead, "messages")["items"][0]["id"]

    response = api.send("POST", path("dead-letters", "/", dead, "discard"), json={"ids": [junk]})
    assert (response.status_code, "'reason'" in response.text) == (400, True)
    assert desk(api, dead, "discard", ids=[junk], reason="test data")["count"] == 1

    await_status(channel, dead, discarded=1, ready=1)
    [entry] = api.get("audit", limit=1)
    assert (entry["action"], entry["target"], entry["user"]) == ("messages.discard", dead, "guest")
    assert entry["details"] == {"reason": "test data", "count": 1, "ids": [junk]}


def test_an_owner_outlasts_a_crash_and_not_its_queue(own_broker):
    broker, api = own_broker
    with confirming_channel(broker.url) as channel:
        dead = queue_with(channel, owner="platform")
        queue_with(channel, **dead_letters_to(dead))
    assert listed(api)[dead]["owner"] == "platform"

    api.put("dead-letters", "/", dead, "owner", owner="payments on call")
    broker.kill()
    broker.start()

    assert listed(api)[dead]["owner"] == "payments on call"
    with confirming_channel(broker.url) as channel:
        channel.queue_delete(dead)
        channel.queue_declare(dead, durable=True)
    assert listed(api)[dead]["owner"] is None
