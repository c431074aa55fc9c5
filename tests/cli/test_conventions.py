"""What all subcommands share: finding the broker, their output, and their exit codes."""

import csv
import io
import os
import subprocess
from urllib.parse import quote

import pytest

from support.broker import run_waybill
from support.client import queue_exists
from support.features import store
from transports.certificates import make_authority

STEERING = "\x1b[2J\x9b1m\u202e\x07"
LISTS = ["queues", "dead-letters", "ledger", "guarantees", "alerts", "users", "vhosts", "policies"]


def test_password_in_the_url_is_decoded_and_never_shown(new_broker, new_waybill):
    password = "s3cret/@:% é"
    broker = new_broker(user="ann", password=password, url="http://ignored").start()
    ann = new_waybill(broker, f"ann:{quote(password, safe='')}@")
    mistaken = new_waybill(broker, "ann:s3cret@")

    assert ann.json("queues") == []
    said = [mistaken.fails(4, "queues"), mistaken("queues", "--help")]
    said.append(ann.fails(2, "queues", "--url", "amqp://ann:s3cret@localhost"))
    assert "WAYBILL_URL" not in broker.stderr
    broker.stop()
    said.append(ann.fails(3, "queues"))
    assert f"127.0.0.1:{broker.http_port}" in said[-1]
    assert not [text for text in said if "s3cret" in text]


def test_shared_options_may_come_first_and_no_proxy_is_used_for_this_machine(broker, new_waybill):
    not_a_proxy = f"http://127.0.0.1:{broker.amqp_port}"
    waybill = new_waybill(broker, "wrong:login@", ALL_PROXY=not_a_proxy, NO_PROXY="", no_proxy="")

    url = f"localhost:{broker.http_port}"
    assert waybill("--url", url, "queues", "--json", "list") == "[]\n"


def test_https_needs_an_authority_that_signed_the_broker(new_broker, new_waybill, tmp_path):
    authority = make_authority(tmp_path)
    identity = authority.sign_server()
    broker = new_broker(tls_cert=identity.cert, tls_key=identity.key).start()
    waybill, url = new_waybill(broker), f"https://localhost:{broker.port('http', tls=True)}"

    assert "--ca-cert" in waybill.fails(3, "queues", "--url", url)
    assert waybill.json("queues", "--url", url, "--ca-cert", authority.cert) == []


def test_every_list_has_a_table_json_and_csv(waybill):
    waybill("send", "orders", "hello")
    for command in [*LISTS, "audit"]:
        assert waybill(command).strip()
        rows = list(csv.DictReader(io.StringIO(waybill(command, "--csv"))))
        assert len(rows) == len(waybill.json(command))


def test_names_and_bodies_cannot_steer_a_terminal_or_a_spreadsheet(waybill, channel):
    name = f"=cmd|{STEERING}"
    channel.queue_declare(name, durable=True)
    store(channel, name, STEERING, headers={STEERING: STEERING}, message_id=STEERING)
    waybill.environment["NO_COLOR"] = "1"

    commands = [["queues"], ["queues", "--csv"], ["queues", "--json"], ["queues", "show", name]]
    commands += [["browse", name], ["browse", name, "--full"], ["browse", STEERING], ["ledger"]]
    commands += [["guarantees"], ["trace", STEERING], ["receive", name]]
    for command in commands:
        _, shown = waybill.on_terminal(*command)
        assert "[2J" in shown, command
        assert not set(shown) & set("\x1b\x9b\u202e\x07"), command
    assert next(csv.DictReader(io.StringIO(waybill("queues", "--csv"))))["name"].startswith("'=")
    assert waybill.json("queues")[0]["name"] == name


def test_table_is_aligned_for_wide_characters_and_coloured_only_on_a_terminal(waybill):
    waybill("queues", "create", "注文注文")
    waybill("queues", "create", "invoices")

    _, narrow, wide = waybill("ledger").splitlines()
    assert narrow.removeprefix("invoices") == wide.removeprefix("注文注文")
    assert "\x1b[32myes" in waybill.on_terminal("ledger")[1]


def test_terminal_is_asked_before_a_queue_is_deleted(waybill, connection, queue):
    code, shown = waybill.on_terminal("queues", "delete", queue, typed="\n")
    assert (code, "holds 0 messages? [y/N]" in shown) == (1, True)
    assert queue_exists(connection, queue)

    assert waybill.on_terminal("queues", "delete", queue, typed="y\n")[0] == 0
    assert not queue_exists(connection, queue)


def test_empty_name_is_wrong_usage_and_not_another_route(waybill):
    for command in [("ledger", ""), ("trace", ""), ("send", "", "x"), ("queues", "--vhost", "")]:
        assert "empty" in waybill.fails(2, *command)


def test_closed_pipe_ends_a_command_quietly(waybill):
    reader, closed_pipe = os.pipe()
    os.close(reader)
    for command in [["queues"], ["export"], ["completions", "bash"]]:
        process = waybill.start(*command, stdout=closed_pipe)
        assert (process.communicate()[1], process.returncode) == (b"", 141)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_the_subcommands(shell):
    script = run_waybill("completions", shell).stdout

    assert "dead-letters" in script
    if shell == "bash":
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)
