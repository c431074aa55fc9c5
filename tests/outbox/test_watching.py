"""Lag and errors, in the API, the command line, the metrics and the alerts."""

import pytest

from outbox.database import Database, await_parked, await_problem, await_report
from support.api import Api
from support.cli import Waybill
from support.metrics import Scrape
from support.postgresql import PostgreSQL
from support.waiting import wait_until


def await_alerts(broker, *kinds):
    def matching():
        active = Api(broker).get("alerts")["active"]
        return [active] if [alert["kind"] for alert in active] == list(kinds) else None

    return wait_until(matching, f"the alerts are {kinds}")[0]


def test_a_parked_row_shows_everywhere(new_broker, database):
    database.init()
    broker = new_broker(outbox_url=database.url, alert_outbox="100ms").start()
    Api(broker).put("queues", "/", "orders", durable=True)
    database.write("orders", "sent")
    database.write("missing", "parked", "behind it", key="account-7")

    await_parked(broker, 1)
    alert, _ = await_alerts(broker, "outbox_parked", "outbox_lag")
    assert "has 1 parked row, the oldest for this cause: no queue 'missing'" in alert["summary"]
    status = Waybill(broker)("outbox", "status")
    assert all(text in status for text in ("running", "account-7", "no queue 'missing'"))
    seen = Scrape(broker)
    figures = {"up": 1, "rows_relayed_total": 1, "rows_waiting": 2, "rows_parked": 1}
    for name, expected in (figures | {"errors_total": 0}).items():
        assert seen.values(f"outbox_{name}", vhost="/", table="waybill_outbox") == [expected]

    Api(broker).put("queues", "/", "missing", durable=True)
    await_alerts(broker)


def test_a_database_that_is_down_is_an_alert_until_it_is_back(new_broker):
    with PostgreSQL() as server:
        database = Database(server)
        database.init()
        server.kill()
        broker = new_broker(outbox_url=database.url, alert_outbox="100ms").start()

        [alert] = await_alerts(broker, "outbox_down")
        assert (alert["severity"], "cannot connect" in alert["summary"]) == ("critical", True)
        seen = Scrape(broker)
        assert (seen.values("outbox_up"), seen.values("outbox_lag_seconds")) == ([0], [])
        assert seen.values("outbox_errors_total") > [0]

        server.start()
        await_alerts(broker)


@pytest.mark.parametrize("dated_by", ["its column", "the relay"])
def test_lag_is_the_age_of_the_lowest_row(new_broker, database, dated_by):
    database.init()
    if dated_by == "the relay":
        database.run("ALTER TABLE waybill_outbox DROP created_at")
    broker = new_broker(outbox_url=database.url).start()

    database.write("missing", "x")

    await_report(broker, lambda it: it["backlog"] and it["backlog"]["lag_ms"] >= 500)
    assert Scrape(broker).values("outbox_lag_seconds") >= [0.5]
    database.run("DELETE FROM waybill_outbox")
    await_report(broker, lambda it: it["backlog"]["lag_ms"] == 0)


def test_a_missing_virtual_host_is_named(new_broker, database):
    database.init()
    broker = new_broker(outbox_url=database.url, outbox_vhost="finance").start()
    await_problem(broker, "vhost 'finance' not found")

    Api(broker).put("vhosts", "finance")

    await_report(broker, lambda it: it["state"] == "running")
