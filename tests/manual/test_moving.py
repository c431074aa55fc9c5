"""The steps of a move from another broker."""

import shutil

import pytest

from support import ROOT

runs = pytest.mark.runs


@runs("docs/from-rabbitmq.md", "waybill import")
def test_rabbitmq_s_export_is_imported(terminal, tmp_path, sample):
    shutil.copy(ROOT / "tests/api/rabbitmq-export.json", tmp_path / "definitions.json")

    assert "Waybill has no shovels" in terminal.run(sample)
    assert "invoices" in [it["name"] for it in terminal.api("queues/shop")]


@runs("docs/from-activemq.md", "users add", "policies set")
def test_a_policy_entry_s_priorities_and_dead_letter_queue_carry_over(terminal, samples):
    terminal.run("".join(samples), typed="secret\n")

    frames = "".join(
        rf"SEND\ndestination:/queue/orders.eu\n{header}\n\n{body}\0"
        for body, header in [("low", "priority:1"), ("high", "priority:9"), ("late", "expires:1")]
    )
    login = r"CONNECT\nlogin:shop\npasscode:secret\n\n\0"
    answers = terminal.run(
        rf"printf '{login}{frames}DISCONNECT\nreceipt:1\n\n\0' | nc 127.0.0.1 61613"
    )

    assert "RECEIPT" in answers
    assert terminal.receive_all("orders.eu") == ["high", "low"]
    assert terminal.until("waybill receive DLQ.orders") == "late\n"


@runs("docs/from-mosquitto.md", "users add", "--topics-of")
def test_a_device_keeps_to_its_own_topics(terminal, samples):
    def is_allowed(program, topic):
        command = f"{program} -u hall -P secret -q 1 -t '{topic}' 2>&1 || echo refused"
        return terminal.run(command) == ""

    terminal.run("".join(samples), typed="secret\n")

    assert is_allowed("mosquitto_pub -m on", "devices/hall/lamp")
    assert not is_allowed("mosquitto_pub -m on", "devices/cellar/lamp")
    assert is_allowed("mosquitto_sub -E", "commands/hall")
    assert not is_allowed("mosquitto_sub -E", "#")


@runs("docs/from-mosquitto.md", "policies set")
def test_a_session_keeps_its_latest_thousand(terminal, sample):
    terminal.run(sample)

    terminal.run("mosquitto_sub -t counts -q 1 -c -i away -E")
    terminal.run("seq 1005 | mosquitto_pub -t counts -q 1 -l")

    assert terminal.run("mosquitto_sub -t counts -q 1 -c -i away -C 1") == "6\n"
