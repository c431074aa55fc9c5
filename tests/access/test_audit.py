"""The audit log."""

import json

from access.people import add_user
from support.api import Api, path


def summary(records):
    return [(it["user"], it["action"], it["target"], it["outcome"]) for it in records]


def test_acts_refusals_and_logins_are_recorded_and_outlast_a_kill(broker, api):
    ann, nobody = add_user(broker, "ann", tags="management", read=""), Api(broker, None)
    ann.api().put("queues", "/", "q")
    ann.api().send("DELETE", path("queues", "/", "q", "contents"))
    ann.api().send("DELETE", path("queues", "/", "missing"))
    ann.api().send("DELETE", path("users", "ann"))
    add_user(broker, "bob", vhost=None).api().send("DELETE", path("users", "ann"))
    nobody.send("POST", "/api/session", json={"username": "ann", "password": "mistyped"})
    nobody.post("session", username="ann", password="secret")
    broker.kill()
    api = Api(broker.start())
    api.delete("users", "bob")

    records = api.get("audit")
    assert summary(reversed(records)) == [
        ("guest", "user.set", "ann", "done"),
        ("guest", "permission.set", "ann", "done"),
        ("ann", "queue.declare", "q", "done"),
        ("ann", "queue.purge", "q", "refused"),
        ("ann", "queue.delete", "missing", "failed"),
        ("ann", "user.delete", "ann", "refused"),
        ("guest", "user.set", "bob", "done"),
        ("bob", "request", "DELETE /api/users/ann", "refused"),
        ("ann", "session.login", "", "refused"),
        ("ann", "session.login", "", "done"),
        ("guest", "user.delete", "bob", "done"),
    ]
    assert [it["seq"] for it in records] == list(range(11, 0, -1))
    assert api.get("audit", before=10, limit=3) == records[2:5]
    assert [it["seq"] for it in api.get("audit", user="ann", action="queue")] == [5, 4, 3]
    written = "".join(it.read_text() for it in broker.data_dir.glob("audit/*")) + broker.stderr
    assert "queue.purge" in broker.stderr
    assert "secret" not in written
    assert "mistyped" not in written


def test_refused_downloads_are_recorded(broker, api):
    ann = add_user(broker, "ann", tags="monitoring").api()
    assert {ann.send("GET", path(it)).status_code for it in ["backup", "definitions"]} == {401}
    assert [(it["action"], it["outcome"]) for it in api.get("audit", user="ann")] == [
        ("definitions.export", "refused"),
        ("backup.take", "refused"),
    ]


def test_act_whose_end_was_cut_off_has_an_unknown_outcome(broker, api):
    api.put("queues", "/", "first")
    broker.kill()
    (log,) = broker.data_dir.glob("audit/acts-*")
    log.write_bytes(log.read_bytes()[:-20])

    api = Api(broker.start())
    api.put("queues", "/", "second")

    assert [(it["target"], it["outcome"]) for it in api.get("audit")] == [
        ("second", "done"),
        ("first", "unknown"),
    ]


def test_log_stays_within_its_size_and_refusals_push_no_act_out(new_broker):
    broker = new_broker(audit_log_bytes="256KiB").start()
    api, nobody, name = Api(broker), Api(broker, None), "forged\n" + "x" * 2000

    def size_bytes():
        return sum(it.stat().st_size for it in broker.data_dir.glob("audit/*"))

    api.put("queues", "/", "early")
    for _ in range(300):
        nobody.send("POST", "/api/session", json={"username": name, "password": "x"})
    ann = add_user(broker, tags="management", vhost=None).api()
    for _ in range(50):
        ann.send("POST", "/api/users/bulk-delete", json={"users": [name] * 8})
    assert api.get("audit", action="queue")[0]["target"] == "early"

    for _ in range(100):
        api.post("users", "bulk-delete", users=[name])
    assert api.get("audit", action="queue") == []
    assert size_bytes() <= 256 << 10
    lines = [line for it in broker.data_dir.glob("audit/*") for line in it.read_text().splitlines()]
    assert {json.loads(line)["version"] for line in lines} == {1}
    assert "\nxxx" not in broker.stderr


def test_unwritable_log_stops_acts_but_not_those_that_free_space(broker, api, channel):
    channel.queue_declare("backlog")
    obstacle = broker.data_dir / "audit"
    obstacle.touch()

    assert "audit log" in api.send("PUT", path("queues", "/", "new"), json={}).json()["reason"]
    api.delete("queues", "/", "backlog")
    assert api.get("queues") == []

    obstacle.unlink()
    api.put("queues", "/", "new")
    broker.kill()
    assert [it["action"] for it in Api(broker.start()).get("audit")] == [
        "queue.declare",
        "queue.delete",
    ]


def test_sending_and_taking_messages_pushes_no_act_out(new_broker):
    api = Api(new_broker(audit_log_bytes="256KiB").start())
    api.put("queues", "/", "q")
    for _ in range(450):
        api.post("exchanges", "/", "amq.default", "publish", routing_key="q", payload="m")
    api.post("leases", api.post("queues", "/", "q", "leases")["lease"], acknowledge=1)

    records = summary(api.get("audit", limit=1000))
    assert len(records) < 450
    assert records[0] == ("guest", "queue.get", "q", "done")
    assert records[-1] == ("guest", "queue.declare", "q", "done")
