"""Starting, being ready and stopping."""

import re
import resource
import signal
import socket
import sys

import pytest
from pika.spec import Connection

from support.broker import LOOPBACK, run_waybill
from support.raw import RawClient
from support.waiting import PATIENCE_SECONDS, wait_until


def test_version_has_three_parts():
    result = run_waybill("--version")

    assert re.fullmatch(r"waybill \d+\.\d+\.\d+\n", result.stdout)


def test_summary_says_where_the_broker_listens(broker):
    addresses = [f"amqp://{LOOPBACK}:{broker.amqp_port}", f"http://{LOOPBACK}:{broker.http_port}"]

    wait_until(lambda: all(each in broker.stdout for each in addresses), f"it prints {addresses}")


def test_amqp_accepts_logins_as_soon_as_the_broker_is_ready(new_broker):
    broker = new_broker()
    for _ in range(5):
        with RawClient(broker.start().url) as client:
            assert client.log_in().declare("orders").queue == "orders"
        broker.stop()


def test_unknown_http_path_is_404(broker):
    assert broker.http_status("/health/nonsense") == 404


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_signal_closes_clients_with_320_and_exits_0(broker, raw, stop_signal):
    broker.process.send_signal(stop_signal)

    assert raw.expect(Connection.Close).reply_code == 320
    raw.send(Connection.CloseOk(), channel=0)
    assert broker.process.wait(PATIENCE_SECONDS) == 0


def test_clients_that_neither_read_nor_log_in_cannot_hold_up_a_stop(broker, raw):
    raw.declare("backlog")
    with RawClient(broker.url), RawClient(broker.url) as deaf:
        deaf.log_in().consume("backlog")
        raw.publish("backlog", *[bytes(100_000)] * 300)
        raw.declare("backlog")
        broker.process.terminate()

        assert broker.process.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize("which", ["amqp_port", "http_port"])
def test_taken_port_is_an_error_that_names_it(new_broker, which):
    broker = new_broker()
    port = getattr(broker, which)
    with socket.create_server((LOOPBACK, port)):
        assert str(port) in broker.start_and_fail()


@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's limits")
def test_open_file_limit_is_raised(new_broker):
    broker = new_broker().start(wrapper=["sh", "-c", 'ulimit -S -n 256 && exec "$@"', "sh"])

    soft, hard = resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE)
    assert soft >= min(hard, 65536)
