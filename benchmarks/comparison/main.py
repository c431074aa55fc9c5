"""The command line."""

import argparse
import fnmatch
import signal
import sys
from pathlib import Path

from . import programs, scenarios
from .brokers import USUAL_PORTS
from .clusters import NODE_OFFSETS
from .errors import ComparisonError
from .kinds import Peer
from .suite import compare, peers_of

MAX_PORT_OFFSET = 65535 - max(USUAL_PORTS.values()) - max(NODE_OFFSETS)
MIN_RECORDS = 1000


def main() -> int:
    arguments = _parse_arguments()
    # The brokers are in sessions of their own, so only unwinding ends them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        compare(arguments)
    except ComparisonError as error:
        print(f"\nerror: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    return 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Benchmark Waybill beside RabbitMQ 4, Mosquitto 2, ActiveMQ Classic 6, "
        "Artemis 2, Kafka 4 and Prosody, one at a time, print Markdown tables and draw charts. "
        "What it builds, installs or stores is under target/, but for Maven's downloads and "
        "PostgreSQL's temporary data."
    )
    parser.add_argument(
        "scenarios",
        nargs="*",
        default=["*"],
        metavar="SCENARIO",
        help=f"a pattern such as 'mqtt-*', or one of: {', '.join(scenarios.NAMES)} (default: all)",
    )
    parser.add_argument(
        "--only",
        choices=["waybill", *(peer.value.lower() for peer in Peer)],
        help="run just this broker",
    )
    parser.add_argument(
        "--seconds", type=float, default=3, help="the length of a timed run (default: 3)"
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=3,
        metavar="N",
        help="take the median of this many timed runs; the 1M rows run once (default: 3)",
    )
    parser.add_argument(
        "--records",
        type=int,
        default=10_000_000,
        metavar="N",
        help="the length of the stream for seeks and replays; a run of Kafka's tools moves half "
        "of its bytes (default: 10000000)",
    )
    parser.add_argument(
        "--charts",
        type=Path,
        default=programs.WORK_DIR / "charts",
        metavar="DIR",
        help="where to draw a chart for each peer (default: target/benchmarks/charts)",
    )
    parser.add_argument(
        "--waybill", type=Path, metavar="BINARY", help="use this program instead of building one"
    )
    parser.add_argument(
        "--rabbitmq-home",
        type=Path,
        metavar="DIR",
        help="a conda environment with rabbitmq-server (default: install one with micromamba)",
    )
    parser.add_argument(
        "--mosquitto-home",
        type=Path,
        metavar="DIR",
        help="a conda environment with mosquitto (default: install one with micromamba)",
    )
    parser.add_argument(
        "--port-offset",
        type=int,
        default=3000,
        metavar="N",
        help="added to each broker's usual ports (default: 3000)",
    )
    arguments = parser.parse_args()

    if not arguments.seconds > 0 or arguments.repeats < 1:
        parser.error("--seconds and --repeats must be positive")
    if arguments.records < MIN_RECORDS:
        parser.error(f"--records must be at least {MIN_RECORDS}")
    if not 0 <= arguments.port_offset <= MAX_PORT_OFFSET:
        parser.error(f"--port-offset must be from 0 to {MAX_PORT_OFFSET}")
    patterns, arguments.scenarios = arguments.scenarios, set()
    for pattern in patterns:
        if not (names := fnmatch.filter(scenarios.NAMES, pattern)):
            parser.error(f"no scenario matches {pattern!r}; there are {', '.join(scenarios.NAMES)}")
        arguments.scenarios.update(names)
    if arguments.only not in (None, "waybill") and not peers_of(arguments):
        parser.error(f"{arguments.only} cannot run {', '.join(sorted(arguments.scenarios))}")
    homes = {Peer.RABBITMQ: arguments.rabbitmq_home, Peer.MOSQUITTO: arguments.mosquitto_home}
    for peer, home in homes.items():
        if home and peer not in peers_of(arguments):
            parser.error(f"--{peer.value.lower()}-home has no effect: {peer.value} does not run")
    return arguments
