"""The command line, and the order of the work."""

import argparse
import fnmatch
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from . import programs, scenarios
from .brokers import Broker, RabbitMQ, Waybill
from .errors import ComparisonError
from .features import measure_delayed, measure_selector, measure_share
from .machine import describe_machine
from .measure import measure_backlog, measure_scenario
from .processes import Command, run
from .scenarios import Client, Row
from .table import format_table


def main() -> int:
    arguments = _parse_arguments()
    # The brokers are in sessions of their own, so only unwinding ends them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        _compare(arguments)
    except ComparisonError as error:
        print(f"\nerror: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    return 0


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Benchmark Waybill beside RabbitMQ 4, one at a time, and print a Markdown "
        "table. Everything that this builds, installs or stores is under target/."
    )
    parser.add_argument(
        "scenarios",
        nargs="*",
        default=["*"],
        metavar="SCENARIO",
        help=f"a pattern such as 'go-*', or one of: {', '.join(scenarios.NAMES)} (default: all)",
    )
    parser.add_argument("--only", choices=["waybill", "rabbitmq"], help="run just this broker")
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
        "--waybill", type=Path, metavar="BINARY", help="use this program instead of building one"
    )
    parser.add_argument(
        "--rabbitmq-home",
        type=Path,
        metavar="DIR",
        help="a conda environment with rabbitmq-server (default: install one with micromamba)",
    )
    parser.add_argument(
        "--port-offset",
        type=int,
        default=4000,
        metavar="N",
        help="added to each broker's usual ports (default: 4000)",
    )
    arguments = parser.parse_args()

    if not arguments.seconds > 0 or arguments.repeats < 1:
        parser.error("--seconds and --repeats must be positive")
    if not 0 <= arguments.port_offset <= 65535 - 25672:
        parser.error("--port-offset must be from 0 to 39863")
    if arguments.rabbitmq_home and arguments.only == "waybill":
        parser.error("--rabbitmq-home has no effect with --only waybill")
    patterns, arguments.scenarios = arguments.scenarios, set()
    for pattern in patterns:
        if not (names := fnmatch.filter(scenarios.NAMES, pattern)):
            parser.error(f"no scenario matches {pattern!r}; there are {', '.join(scenarios.NAMES)}")
        arguments.scenarios.update(names)
    if arguments.scenarios <= set(scenarios.WAYBILL_ONLY):
        if arguments.only == "rabbitmq":
            parser.error(f"only Waybill can run {', '.join(sorted(arguments.scenarios))}")
        arguments.only = "waybill"
    return arguments


def _compare(arguments: argparse.Namespace) -> None:
    programs.WORK_DIR.mkdir(parents=True, exist_ok=True)
    waybill = arguments.waybill.resolve() if arguments.waybill else programs.build_waybill()
    clients: dict[Client, Command] = {Client.WAYBILL_BENCH: [waybill, "bench", "--json"]}
    brokers: list[Broker] = []
    if arguments.only != "rabbitmq":
        brokers.append(Waybill(waybill, arguments.port_offset))
    if arguments.only != "waybill":
        home = arguments.rabbitmq_home or programs.install_rabbitmq()
        brokers.append(RabbitMQ(home.resolve(), arguments.port_offset))
    versions = [f"{broker.name} {broker.version()}" for broker in brokers]
    if arguments.scenarios.intersection(scenarios.THROUGH_GO):
        clients[Client.GO] = [programs.build_go_client()]
        versions.append(run([*clients[Client.GO], "--version"]).strip())

    figures = {broker.name: _measure(broker, clients, arguments) for broker in brokers}

    print(format_table(figures.get(RabbitMQ.name, {}), figures.get(Waybill.name, {})))
    print(f"\n- Machine: {describe_machine(programs.WORK_DIR)}")
    print(f"- Versions: {'; '.join(versions)}")
    if _timed_scenarios(arguments):
        print(
            f"- Timed rows: the median of {arguments.repeats} x {arguments.seconds:g} s after a "
            "warm-up, with 100-byte bodies, prefetch 2,000 and one acknowledgement for 500 messages"
        )


def _timed_scenarios(arguments: argparse.Namespace) -> list[scenarios.Scenario]:
    return [scenario for scenario in scenarios.SCENARIOS if scenario.name in arguments.scenarios]


def _measure(
    broker: Broker, clients: Mapping[Client, Command], arguments: argparse.Namespace
) -> dict[Row, float]:
    figures = {}
    if timed := _timed_scenarios(arguments):
        with broker.running():
            for scenario in timed:
                figures[scenario.row] = measure_scenario(
                    broker, scenario, clients[scenario.client], arguments.seconds, arguments.repeats
                )
    if scenarios.BACKLOG in arguments.scenarios:
        with broker.running():
            figures |= measure_backlog(broker, clients[Client.WAYBILL_BENCH])
    if isinstance(broker, Waybill):
        figures |= _measure_features(broker, clients, arguments)
    return figures


def _measure_features(
    broker: Waybill, clients: Mapping[Client, Command], arguments: argparse.Namespace
) -> dict[Row, float]:
    figures = {}
    for scenario in scenarios.SHARES:
        if scenario.name in arguments.scenarios:
            with broker.running():
                figures[scenario.row] = measure_share(
                    broker, scenario, clients[scenario.client], arguments.seconds, arguments.repeats
                )
    if scenarios.DELAYED in arguments.scenarios:
        with broker.running():
            figures |= measure_delayed(broker, clients[Client.GO])
    if scenarios.SELECTOR in arguments.scenarios:
        with broker.running():
            figures |= measure_selector(broker, clients[Client.GO])
    return figures
