"""`waybill demo` has something to show, and leaves nothing behind."""

import contextlib
import itertools
import signal
import socket
import subprocess

import pytest

from support.api import Api
from support.broker import BINARY, LOOPBACK, Broker, environment
from support.cli import Waybill
from support.waiting import PATIENCE_SECONDS, wait_until


@pytest.fixture
def demo(tmp_path):
    with contextlib.closing(Broker(tmp_path / "demo")) as demo:
        yield demo


def start(demo, tmp_path):
    """Its variables name data that it must leave alone."""
    (tmp_path / "temporary").mkdir()
    demo.process = subprocess.Popen(
        [BINARY, "demo", "--port-offset", str(demo.port_offset)],
        env=environment({"data_dir": tmp_path / "real"}) | {"TMPDIR": str(tmp_path / "temporary")},
        stdout=subprocess.PIPE,
        text=True,
    )
    return "".join(itertools.takewhile(lambda line: "Ctrl-C" not in line, demo.process.stdout))


def test_it_has_live_traffic_and_dead_letters_and_its_hints_work(demo, tmp_path):
    printed, api = start(demo, tmp_path), Api(demo)

    assert f"Open http://{LOOPBACK}:{demo.http_port} " in printed
    wait_until(lambda: api.get("ledger", "/", "failed-orders")["entered"] == 3, "orders fail")
    assert api.get("ledger", "/", "orders")["acknowledged"] > 0
    assert api.get("ledger", "/", "readings")["entered"] > 0
    assert len({it["protocol"] for it in api.get("connections")}) == 4
    hints = [line.split()[1:] for line in printed.splitlines() if line.startswith("  waybill ")]
    answers = "".join(Waybill(demo)(*hint) for hint in hints)
    assert all(word in answers for word in ("order-history", "dead-lettered", "delivery_limit"))

    demo.process.send_signal(signal.SIGINT)
    assert demo.process.wait(PATIENCE_SECONDS) == 0
    assert not [*(tmp_path / "temporary").iterdir(), *tmp_path.glob("real")]


def test_it_ends_with_its_terminal(demo, tmp_path):
    start(demo, tmp_path)

    demo.process.send_signal(signal.SIGHUP)

    assert demo.process.wait(PATIENCE_SECONDS) == 0
    assert not [*(tmp_path / "temporary").iterdir()]


def test_it_sends_nothing_to_another_program_at_one_of_its_ports(demo, tmp_path):
    with socket.create_server((LOOPBACK, demo.mqtt_port)) as other:
        start(demo, tmp_path)
        wait_until(
            lambda: Api(demo).get("ledger", "/", "failed-orders")["entered"], "it is at work"
        )

        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
