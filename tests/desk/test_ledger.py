"""Each queue's counts, over HTTP."""

import csv

from support.api import path
from support.client import confirming_channel, declare_queue, get
from support.features import await_status, publish, queue_and_dead_letters, reject_next, store


def test_every_way_out_is_counted_and_balances_across_restarts(own_broker):
    broker, api = own_broker
    with confirming_channel(broker.url) as channel:
        orders, dead = queue_and_dead_letters(channel)
        store(channel, orders, "purged")
        channel.queue_purge(orders)
        store(channel, orders, "done", "dead", "moved", "discarded", "waits")
        publish(channel, orders, "transient")
        channel.basic_ack(get(channel, orders).tag)
        reject_next(channel, orders)
        await_status(channel, orders, dead_lettered=1)
    api.post("queues", "/", orders, "move", to=dead, all=True, limit=1)
    api.post("dead-letters", "/", orders, "discard", all=True, limit=1, reason="a test")
    once = ["waiting", "acknowledged", "dead_lettered", "moved", "discarded", "purged", "lost"]
    expected = {"vhost": "/", "name": orders, "entered": 7, "balanced": True}

    for end in (broker.stop, broker.kill):
        end()
        broker.start()
        counts = {name: value for name, value in api.get("ledger", "/", orders).items() if value}
        assert counts == expected | dict.fromkeys(once, 1)


def test_a_name_stays_text_in_a_spreadsheet(api, channel):
    names = ['=HYPERLINK("x")', "@sum", 'a,"b"', "\x1b[2J\u202e"]
    for name in names:
        channel.queue_declare(name, durable=True)
    plain = declare_queue(channel)
    store(channel, plain, "one")

    response = api.send("GET", path("ledger"), params={"format": "csv"})

    rows = {row["name"]: row for row in csv.DictReader(response.text.splitlines())}
    assert {"'" + names[0], "'" + names[1], names[2], r"\u{1b}[2J\u{202e}"} <= rows.keys()
    assert (rows[plain]["entered"], rows[plain]["balanced"]) == ("1", "true")
