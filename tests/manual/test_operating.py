"""The samples on the pages about the command line, the API and running a broker."""

import gzip
import json
import re
import tarfile

import pytest

from manual.pages import replaced
from support.waiting import wait_until

runs = pytest.mark.runs

REQUEUE_UNTIL_DEAD = """
waybill queues create orders -a x-delivery-limit=0
waybill send orders poison
curl -sSf -u guest:guest localhost:15672/api/queues/%2F/orders/get \\
  -d '{"count": 1, "ackmode": "reject_requeue_true", "encoding": "auto"}'
"""


def json_values(printed):
    """Those that were printed one after the other."""
    values, rest = [], printed.strip()
    while rest:
        value, end = json.JSONDecoder().raw_decode(rest)
        values.append(value)
        rest = rest[end:].lstrip()
    return values


@runs("docs/cli.md", "send orders hello")
def test_a_message_is_sent_listed_browsed_and_received(terminal, sample):
    printed = terminal.run(sample)

    assert re.search(r"^orders +1 ", printed, re.MULTILINE)
    assert printed.endswith("  hello\nhello\n")


@runs("docs/cli.md", "--file page.png", "--raw")
def test_each_way_of_sending_and_receiving(terminal, tmp_path, samples):
    send, receive = samples
    take_ten, follow, take_raw = receive.splitlines()
    image, lines = bytes(range(256)), [f'{{"order": {number}}}' for number in range(10)]
    (tmp_path / "page.png").write_bytes(image)
    (tmp_path / "orders.jsonl").write_text("\n".join(lines))
    (tmp_path / "event.json").write_text("paid")
    terminal.run("""
        api() { curl -sSf -u guest:guest -X "$1" "localhost:15672/api/$2" -d "$3"; }
        waybill queues create heard
        api PUT exchanges/%2F/events '{"type": "topic"}'
        api POST bindings/%2F/e/events/q/heard '{"routing_key": "order.paid"}'
        api POST bindings/%2F/e/amq.topic/q/heard '{"routing_key": "prices.eur"}'
    """)

    terminal.run(send)

    assert terminal.receive_all("heard") == ["1.08", "paid"]
    assert terminal.run(take_ten).splitlines() == ['{"total": 12}', *lines[:9]]
    (tmp_path / "page.png").unlink()
    terminal.run(take_raw)
    assert (tmp_path / "page.png").read_bytes() == image
    # jq holds back what it writes to a file until its input ends.
    assert terminal.json(replaced(follow, "--follow", "--follow --count 1")) == lines[9]


@runs("docs/cli.md", "dead-letters replay")
def test_dead_letters_are_replayed_and_discarded(terminal, sample):
    terminal.run(REQUEUE_UNTIL_DEAD)
    terminal.until("waybill browse DLQ | grep poison")
    terminal.run("waybill send DLQ trial -H region=test; waybill send DLQ real -H region=eu")

    terminal.run(sample)

    assert terminal.receive_all("orders") == ["poison"]
    assert terminal.receive_all("DLQ") == ["real"]


@runs("docs/api.md", "api()", "x-partitions")
def test_the_api_declares_publishes_and_lists(terminal, samples):
    queues, streams = samples

    listed = json_values(terminal.run(queues))
    assert listed[0] == {"routed": True}
    assert listed[1]["items"] == [{"name": "orders", "messages": 1}]

    groups, records = json_values(terminal.run(streams))
    assert groups == []
    assert "error" not in records
    assert terminal.api("streams/%2F/readings")["partitions"] == 4


@runs("docs/access.md", "api()", "topic-permissions", "audit?", '"seq"')
def test_a_user_gets_permissions_and_a_purge_is_audited(terminal, samples):
    add_user, limit_topics, read_audit, shown = samples

    assert terminal.run(add_user + limit_topics) == ""
    assert terminal.api("permissions/payments/billing")["read"] == "^billing"
    [topics] = terminal.api("topic-permissions/payments/billing")
    assert topics["write"] == r"^devices\.{client_id}\."

    terminal.run("waybill send orders hello; waybill queues purge orders")
    [act] = terminal.json(read_audit)
    assert act.keys() == json.loads(shown).keys()
    assert (act["action"], act["target"], act["outcome"]) == ("queue.purge", "orders", "done")


@runs("docs/policies.md", "curl")
def test_a_policy_applies_to_the_queues_that_match(terminal, sample):
    terminal.run("waybill queues create payments.eu; waybill queues create payments")

    terminal.run(sample)

    queues = {it["name"]: it for it in terminal.api("queues")}
    assert queues["payments.eu"]["effective_policy_definition"]["delivery-limit"] == 5
    assert not queues["payments"].get("policy")


@runs("docs/bridges.md", "reservations")
def test_giving_back_reservations_is_accepted_and_audited(terminal, sample):
    terminal.run("waybill queues create settlements")

    terminal.run(sample)

    latest = terminal.api("audit")[0]
    assert (latest["target"], latest["outcome"]) == ("settlements", "done")
    assert latest["action"] != "queue.declare"


@runs("docs/guarantees.md", "waybill guarantees")
@runs("docs/operations.md", "--require")
def test_the_guarantees_notice_a_transient_message(terminal, samples):
    report, check = samples
    terminal.run("waybill send orders kept")
    assert terminal.run(report).startswith("orders: at least once.")
    terminal.run(check)

    terminal.run("waybill send orders fleeting --transient")

    assert terminal.run(report).startswith("orders: at most once.")
    assert terminal.run(f"{check.strip()} > /dev/null || echo $?") == "9\n"


@runs("docs/backup.md", "waybill backup", "waybill restore")
def test_a_backup_is_restored_and_served(terminal, tmp_path, samples):
    back_up, restore = samples
    terminal.run("waybill send orders kept")

    terminal.run(back_up)
    terminal.run("waybill send orders later")
    terminal.stop()
    terminal.serve(restore)

    assert terminal.receive_all("orders") == ["kept"]
    with gzip.open(tmp_path / "monday.tar.gz") as piped, tarfile.open(fileobj=piped) as archive:
        assert archive.getnames()[-1] == "SHA256SUMS"


@runs("docs/storage.md", "waybill check")
def test_a_check_finds_damage_and_a_salvage_keeps_the_message(terminal, tmp_path, sample):
    check, salvage = sample.splitlines()
    terminal.run("waybill send orders kept")
    terminal.stop()
    terminal.run(check)

    (tmp_path / "waybill-data/hosts/default/checkpoint").write_bytes(b"damaged")

    assert terminal.run(f"(\n{check}\n) > /dev/null || echo $?") == "1\n"
    terminal.run(f"{salvage}\n{check}")
    terminal.serve()
    assert terminal.receive_all("orders") == ["kept"]


@runs("docs/settings.md", "--config")
def test_a_setting_comes_from_a_file_or_a_variable(bare_terminal, tmp_path, sample):
    (tmp_path / "waybill.toml").write_text("amqp_port = 5674")

    for command, port in zip(sample.splitlines(), [5674, 5673], strict=True):
        bare_terminal.serve(command)
        bare_terminal.await_printed(f"amqp://127.0.0.1:{port}")
        bare_terminal.stop()


@runs("docs/monitoring.md", "WEBHOOK_URL", '"alerts"', '"timestamp"')
def test_an_alert_is_posted_and_logged_as_shown(bare_terminal, tmp_path, samples):
    serve, shown_post, shown_line = samples[0], *map(json.loads, samples[1:])
    serve = replaced(serve, "https://chat.example.com", "http://127.0.0.1:8080")
    bare_terminal.run("touch posted; nc -dl 127.0.0.1 8080 > posted &")
    bare_terminal.serve(f"export WAYBILL_LOG_FORMAT=json; exec 2> broker.log\n{serve}")

    bare_terminal.run("""
        waybill queues create DLQ -a x-owner=billing
        waybill send DLQ poison
    """)

    wait_until(lambda: (tmp_path / "posted").read_text().endswith("}"), "it is posted")
    post = json.loads((tmp_path / "posted").read_text().partition("\n\n")[2])
    assert post["text"] == shown_post["text"]
    assert post["alerts"][0].keys() == shown_post["alerts"][0].keys()
    logged = bare_terminal.until("grep 'alert firing' broker.log")
    assert json.loads(logged).keys() == shown_line.keys()


@runs("docs/cluster.md", "cat cluster-secret")
def test_a_node_finds_itself_among_the_machines(bare_terminal, tmp_path, sample):
    (tmp_path / "cluster-secret").write_text("a long and random secret\n")
    (tmp_path / "admin-password").write_text("secret\n")
    bare_terminal.add_address("10.0.0.2")

    bare_terminal.start(sample)

    status = bare_terminal.until("curl -sf -u admin:secret 10.0.0.2:15672/api/cluster")
    assert json.loads(status)["node"] == "10.0.0.2:25672"
