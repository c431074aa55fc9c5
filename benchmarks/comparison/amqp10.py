"""Takes a broker's CPU time for each message, through an AMQP 1.0 client."""

import json
import statistics

from . import probe
from .brokers import Broker, Waybill
from .java_brokers import JavaBroker
from .kinds import Amqp10Scenario, Protocol, Row, Unit
from .measure import say
from .processes import Command, run
from .table import format_figure

# A peer's JVM needs them, to compile its code.
WARM_UPS = 3


def measure_amqp10(
    broker: Broker, scenario: Amqp10Scenario, client: Command, seconds: float, repeats: int
) -> dict[Row, float]:
    say(f"{broker.name}, {scenario.name}:")
    if isinstance(broker, JavaBroker):
        # It makes a queue that is named.
        address = scenario.name
    else:
        address = f"/queues/{scenario.name}"
        probe.declare_queue(broker.ports[Protocol.AMQP], scenario.name, scenario.queue_type)
    flags = ["--url", broker.url(), "--address", address, "--seconds", str(seconds)]
    flags += scenario.flags.split()

    figures = []
    for _ in range(WARM_UPS + repeats):
        before = broker.server.cpu_seconds()
        report = json.loads(run([*client, *flags]))
        figures.append(1e6 * (broker.server.cpu_seconds() - before) / report["messages"])
        rate = format_figure(report["messages_per_second"], Unit.PER_SECOND)
        say(f"  {format_figure(figures[-1], Unit.MICROSECONDS)} at {rate}")
    say("\n")
    rows = [row for row in scenario.rows if broker.name in (Waybill.name, row.peer.value)]
    return dict.fromkeys(rows, statistics.median(figures[WARM_UPS:]))
