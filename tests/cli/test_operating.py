"""An operator's tasks, from the command line."""

import json
import stat
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.client import confirming_channel, drain, texts, waiting_count
from support.features import (
    HOUR,
    await_status,
    dead_letters_to,
    declare_with,
    queue_and_dead_letters,
    reject_next,
    store,
)
from support.waiting import wait_until


def test_queues_are_listed_by_their_oldest_message(waybill):
    waybill("queues", "create", "empty")
    waybill("send", "older", "x")
    waybill("send", "newer", "x")

    assert [queue["name"] for queue in waybill.json("queues")] == ["older", "newer", "empty"]


def test_queue_is_created_paused_moved_from_purged_and_deleted(waybill, queue):
    waybill("queues", "create", "jobs", "-a", "x-max-length=5", "-a", "x-owner=ops")
    waybill("send", "jobs", "--lines", stdin=b"1\n2\n3\n4\n")
    waybill("queues", "pause", "jobs")
    waybill.fails(7, "receive", "jobs")
    waybill("queues", "resume", "jobs")

    assert "x-max-length=5" in waybill("queues", "show", "jobs")
    assert waybill("receive", "jobs") == "1\n"
    assert "--all" in waybill.fails(2, "queues", "move", "jobs", queue)
    assert waybill.json("queues", "move", "jobs", queue, "--all", "--limit", 2)["count"] == 2
    waybill.fails(6, "queues", "delete", "jobs", "--if-empty")
    waybill("queues", "purge", "jobs")
    (ledger,) = waybill.json("ledger", "jobs")
    assert [ledger[it] for it in ("entered", "acknowledged", "moved", "purged")] == [4, 1, 2, 1]
    waybill("queues", "delete", "jobs")
    assert "'jobs'" in waybill.fails(5, "queues", "show", "jobs")


def test_poison_message_is_found_traced_and_replayed(waybill, channel):
    queue, dead = queue_and_dead_letters(channel)
    for name in ["poison", "test"]:
        store(channel, queue, name, message_id=name)
        reject_next(channel, queue)
    await_status(channel, dead, waiting=2)
    waybill("dead-letters", "owner", dead, "billing")

    assert [(it["messages"], it["owner"]) for it in waybill.json("dead-letters")] == [
        (2, "billing")
    ]
    assert waybill("dead-letters", "groups", dead).split()[5:8] == [queue, "rejected", "2"]
    assert f"rejected in '{queue}'" in waybill("dead-letters", "inspect", dead)
    wait_until(lambda: dead in waybill("alerts"), "the alert fires")
    poison = waybill.json("browse", dead)[0]["id"]
    assert "dead-lettered" in waybill("trace", f"#{poison}")
    assert f"'#{poison}'" in waybill.fails(5, "trace", poison)

    assert waybill("dead-letters", "replay", dead, "--id", poison) == "Replayed 1 message.\n"
    waybill.fails(5, "dead-letters", "replay", dead, "--id", poison)
    waybill("dead-letters", "discard", dead, "--origin", queue, "--reason", "test data")
    assert texts(drain(channel, queue)) == ["poison"]
    assert "replayed" in waybill("trace", "poison")
    assert waybill.json("audit", "-n", 1)[0]["details"]["reason"] == "test data"
    assert "history" in waybill.fails(5, "trace", "never-sent")


def test_replay_in_slices_takes_each_message_once_though_all_die_again(new_broker, new_waybill):
    broker = new_broker(max_transaction_entries=20).start()
    with confirming_channel(broker.url) as channel:
        declare_with(channel, "dead")
        declare_with(channel, "jobs", message_ttl=0, **dead_letters_to("dead"))
        store(channel, "jobs", *map(str, range(35)))
        await_status(channel, "dead", waiting=35)

        replayed = new_waybill(broker).json("dead-letters", "replay", "dead", "--cause", "expired")
        assert replayed["count"] == 35
        await_status(channel, "dead", waiting=35, moved=35)


def test_moving_all_fails_if_delayed_messages_stay(waybill, channel, queue):
    waybill("queues", "create", "new")
    store(channel, queue, "now")
    store(channel, queue, "later", delay=HOUR)

    assert "1 delayed message" in waybill.fails(6, "queues", "move", queue, "new", "--all")
    assert texts(drain(channel, "new")) == ["now"]


def test_replay_fails_for_a_message_that_never_died(waybill, channel, queue):
    store(channel, queue, "x")

    assert "queues move" in waybill.fails(6, "dead-letters", "replay", queue, "--all")
    assert waiting_count(channel, queue) == 1


def test_guarantee_below_the_requirement_fails_a_check(waybill, channel):
    waybill("send", "orders", "--lines", stdin=b"1\n2\n")
    waybill("receive", "orders")
    assert "at least once" in waybill("guarantees", "orders", "--require", "at-least-once")

    channel.basic_get("orders", auto_ack=True)
    report = waybill("guarantees", "--require", "at-least-once", code=9)
    assert "at most once" in report
    assert "Remedy" in report


def test_user_may_do_what_it_is_granted_until_that_is_revoked(waybill):
    waybill("vhosts", "add", "shop")
    waybill("users", "add", "ann", "--role", "management", stdin=b"first\r\n")
    ann, shop = waybill.logged_in("ann:first"), ["--vhost", "shop"]
    ann.fails(4, "send", "orders", "x", *shop)

    waybill("users", "grant", "ann", "--all", *shop)
    waybill("users", "grant", "ann", "--topics-of", "amq.topic", "--write", "^ann", *shop)
    ann("send", "orders", "x", *shop)
    ann.fails(4, "send", "--topic", "bob", "x", *shop)
    ann.fails(4, "users")
    assert len(waybill.json("users", "permissions", "ann")) == 2
    waybill("users", "revoke", "ann", "--topics-of", "amq.topic", *shop)
    ann.fails(6, "send", "--topic", "bob", "x", *shop)

    waybill("users", "revoke", "ann", *shop)
    ann.fails(4, "receive", "orders", *shop)
    waybill("vhosts", "remove", "shop")
    assert [host["name"] for host in waybill.json("vhosts")] == ["/"]


def test_password_and_roles_change_without_touching_each_other(waybill):
    waybill.fails(2, "users", "add", "ann")
    waybill("users", "add", "ann", stdin=b"first\n")
    assert "already" in waybill.fails(6, "users", "add", "ann", stdin=b"other\n")

    waybill("users", "roles", "ann", "administrator")
    waybill.logged_in("ann:first")("users", "password", "ann", stdin=b"second")
    assert "administrator" in waybill.logged_in("ann:second")("users")
    waybill("users", "remove", "ann")
    waybill.logged_in("ann:second").fails(4, "users")


def test_terminal_is_asked_for_passwords_and_does_not_show_them(waybill):
    add = ["users", "add", "ann", "--role", "management"]
    code, differing = waybill.with_secrets(*add, typed=["s3cret", "s3cert"])
    assert (code, "differ" in differing) == (2, True)

    added = waybill.with_secrets(*add, typed=["s3cret", "s3cret"])
    logged_in = waybill.logged_in("ann").with_secrets("queues", typed=["s3cret"])
    assert [(code, "s3c" in shown) for code, shown in (added, logged_in)] == [(0, False)] * 2
    assert "no password" in waybill.logged_in("ann").fails(2, "queues")


def test_ledger_that_does_not_balance_fails_a_check(waybill, api, queue):
    """No broker gives this answer, so a stand-in repeats a real one with a message missing."""
    ledger = api.get("ledger", "/", queue) | {"entered": 1, "balanced": False}

    class Unbalanced(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(ledger).encode())

    with HTTPServer(("127.0.0.1", 0), Unbalanced) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        said = waybill.fails(8, "ledger", queue, "--url", f"127.0.0.1:{server.server_port}")
    assert f"queue '{queue}'" in said


def test_export_imports_into_another_broker(waybill, new_broker, new_waybill, tmp_path):
    file, other = tmp_path / "definitions.json", new_waybill(new_broker().start())
    waybill("queues", "create", "orders")
    waybill("policies", "set", "short", "^orders$", "max-length=10", "owner=billing")
    waybill("export", file)

    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "queues 1" in other("import", file)
    assert other.json("queues", "show", "orders")["owner"] == "billing"
    other("policies", "remove", "short")
    assert other.json("policies") == []


def test_import_says_what_it_could_not_use(waybill):
    exchange = {"name": "odd", "vhost": "/", "type": "x-no-such-plugin", "durable": True}
    file = json.dumps({"exchanges": [exchange]}).encode()

    assert "x-no-such-plugin" in waybill("import", "-", stdin=file)
    waybill.fails(6, "import", "-", "--strict", stdin=file)
    assert "line 2" in waybill.fails(6, "import", "-", stdin=b'{"queues":\n[,]}')
