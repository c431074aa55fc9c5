"""A real Celery worker, with its prefork pool, mingle, gossip and remote control."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import kombu.pools
import pytest

from clients import celery_app
from support.client import waiting_count
from support.waiting import PATIENCE_SECONDS, wait_until

on_both_queue_types = pytest.mark.parametrize("queue_type", ["classic", "quorum"])


@pytest.fixture
def queue_type():
    return "classic"


@pytest.fixture
def app(url, channel, queue_type):
    # A broker that is named by --amqp-url may have them from another test, with other types.
    channel.queue_delete("tasks")
    channel.exchange_delete("tasks")
    with celery_app.make_app(url, queue_type) as app:
        yield app
        # Celery leaves this connection open, and has none if no task was sent.
        with contextlib.suppress(AttributeError):
            app.backend.result_consumer.stop()
    # The pools are global, and remember what their connections have declared.
    kombu.pools.reset()


@pytest.fixture
def worker(url, app, queue_type, tmp_path):
    """A context manager within which a worker is ready for tasks."""
    log = tmp_path / "worker.log"

    def is_ready(process):
        assert process.poll() is None, "the worker has exited"
        return " ready." in log.read_text()

    @contextlib.contextmanager
    def running():
        command = [sys.executable, celery_app.__file__, url, queue_type]
        with log.open("w") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=tmp_path, start_new_session=True
            )
        try:
            wait_until(lambda: is_ready(process), "the worker is ready", seconds=60)
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(log.read_text())
        # Celery gets over most refusals by connecting again, and tells only its log.
        assert "amqp.exceptions" not in log.read_text()
        assert "Connection to broker lost" not in log.read_text()

    return running


def result_of(call):
    return call.get(timeout=PATIENCE_SECONDS)


@on_both_queue_types
def test_results_and_exceptions_come_back(app, worker):
    with worker():
        calls = [app.tasks["divide"].delay(number, 2) for number in range(20)]

        assert [result_of(call) for call in calls] == [number / 2 for number in range(20)]
        with pytest.raises(ZeroDivisionError):
            result_of(app.tasks["divide"].delay(1, 0))


@pytest.mark.waybill_only
def test_a_task_waits_for_its_eta_and_holds_up_no_other(app, worker):
    with worker():
        # This takes the worker's only prefetch slot, so Celery raises its prefetch while consuming.
        # RabbitMQ 4 applies that only to later consumers.
        tomorrow = app.tasks["clock"].apply_async(eta=datetime.now(UTC) + timedelta(days=1))
        eta = datetime.now(UTC) + timedelta(seconds=2)
        soon = app.tasks["clock"].apply_async(eta=eta)

        assert result_of(soon) >= eta.timestamp()
        assert not tomorrow.ready()


@on_both_queue_types
def test_a_task_is_retried_up_to_its_limit(app, worker):
    with worker():
        recovers, gives_up = app.tasks["flaky"].delay(2), app.tasks["flaky"].delay(3)

        assert result_of(recovers) == 2
        with pytest.raises(TimeoutError, match="not yet"):
            result_of(gives_up)


def test_waiting_tasks_run_by_priority_and_then_in_order(app, worker):
    priorities = [0, 5, 9, 0, 9, 5, 1]
    calls = [app.tasks["take_turn"].apply_async(priority=priority) for priority in priorities]

    with worker():
        assert [result_of(call) for call in calls] == [5, 2, 0, 6, 1, 3, 4]


def test_the_worker_answers_remote_control(app, worker):
    with worker():
        [reply] = app.control.ping(timeout=PATIENCE_SECONDS, limit=1)

        assert list(reply.values()) == [{"ok": "pong"}]


@pytest.mark.parametrize("queue_type", ["quorum"])
def test_native_delayed_delivery_keeps_tasks_in_the_broker(app, worker, channel):
    """There is a queue with a TTL for each bit of the delay, which dead-letters to the next."""
    with worker():
        highest_level = "celery_delayed_27"
        channel.queue_purge(highest_level)
        app.tasks["clock"].apply_async(countdown=2**27)
        sent_at = time.time()
        call = app.tasks["clock"].apply_async(countdown=0b101)

        assert result_of(call) >= sent_at + 0b101
        assert waiting_count(channel, highest_level) == 1
