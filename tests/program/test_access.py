"""Who may log in, and where the broker agrees to listen."""

import shutil
import subprocess

import pytest
from pika.spec import Connection

from support.broker import run_waybill
from support.raw import RawClient

ALICE = {"user": "alice", "password": "correct-horse"}
# A network namespace has only loopback, so even a faulty broker listens nowhere else.
WITHOUT_NETWORK = ["unshare", "--net", "--map-root-user"]


def may_log_in(broker, credentials):
    with RawClient(broker.url.replace("guest:guest", credentials)) as client:
        client.authenticate()
        reply = client.read_method()
    assert isinstance(reply, Connection.Tune) or reply.reply_code == 403
    return isinstance(reply, Connection.Tune)


def test_configured_user_logs_in_with_the_right_password_only(new_broker):
    broker = new_broker(**ALICE).start()

    assert may_log_in(broker, "alice:correct-horse")
    assert not may_log_in(broker, "alice:correct-hors")
    assert not may_log_in(broker, "bob:correct-horse")


def test_guest_can_be_switched_off(new_broker):
    assert not may_log_in(new_broker(**ALICE, allow_guest="false").start(), "guest:guest")


def test_password_is_never_printed(new_broker):
    broker = new_broker(**ALICE).start()
    assert not may_log_in(broker, "bob:correct-horse")
    broker.stop()

    assert ALICE["password"] not in broker.stdout + broker.stderr


def test_binding_beyond_loopback_is_refused_without_a_user(new_broker):
    probe = [*WITHOUT_NETWORK, "true"]
    if not shutil.which("unshare") or subprocess.run(probe, check=False).returncode != 0:
        pytest.skip("making a network namespace is not allowed here")

    result = run_waybill("serve", *new_broker().flags, "--bind", "0.0.0.0", wrapper=WITHOUT_NETWORK)

    assert result.returncode > 0
    assert "WAYBILL_USER" in result.stderr
