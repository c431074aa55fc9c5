"""A Celery application. The tests import it as a client, and run it as a worker."""

import itertools
import sys
import time

from celery import Celery
from kombu import Exchange, Queue

QUEUES = {
    "classic": Queue("tasks", Exchange("tasks"), "tasks", max_priority=9),
    # With a quorum queue behind a topic exchange, Celery has the broker hold tasks until their ETA.
    "quorum": Queue(
        "tasks", Exchange("tasks", "topic"), "tasks", queue_arguments={"x-queue-type": "quorum"}
    ),
}


def make_app(url, queue_type):
    app = Celery("tasks", broker=url, backend="rpc://", set_as_current=False)
    app.conf.update(
        task_queues=[QUEUES[queue_type]],
        task_default_queue="tasks",
        task_default_exchange="tasks",
        task_default_exchange_type=QUEUES[queue_type].exchange.type,
        task_default_routing_key="tasks",
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        broker_transport_options={"confirm_publish": True},
    )
    turns = itertools.count()

    @app.task(name="divide", shared=False)
    def divide(dividend, divisor):
        return dividend / divisor

    @app.task(name="clock", shared=False)
    def clock():
        return time.time()

    @app.task(name="take_turn", shared=False)
    def take_turn():
        return next(turns)

    @app.task(name="flaky", shared=False, bind=True, max_retries=2)
    def flaky(task, failures):
        if task.request.retries < failures:
            raise task.retry(exc=TimeoutError("not yet"), countdown=1)
        return task.request.retries

    return app


if __name__ == "__main__":
    make_app(*sys.argv[1:]).worker_main(["worker", "--concurrency=1", "--loglevel=INFO"])
