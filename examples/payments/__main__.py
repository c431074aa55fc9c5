"""A small bank on Waybill. See README.md."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

import books
from audit import find_faults
from postings import reconnecting
from sender import Sender
from worker import work


def main() -> int:
    arguments = parse_arguments()
    if arguments.books.exists() == (arguments.command == "open"):
        sys.exit(f"{arguments.books} must be new for `open`, and must exist for the other commands")

    with closing(books.connect(arguments.books)) as database:
        match arguments.command:
            case "open":
                books.create(database, arguments.accounts, arguments.transfers, arguments.seed)
            case "send":
                reconnecting(lambda: Sender(arguments.url, database).run())
            case "work":
                reconnecting(lambda: work(arguments.url, database))
            case "audit":
                faults = find_faults(database)
                print("\n".join(faults) or "The books are right.")
                return 1 if faults else 0
    return 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    opener = commands.add_parser("open", help="make accounts, and an outbox of random transfers")
    sender = commands.add_parser("send", help="publish the outbox, and end")
    worker = commands.add_parser("work", help="apply postings until stopped")
    auditor = commands.add_parser("audit", help="check the books against the outbox")

    for command in (opener, sender, worker, auditor):
        command.add_argument("books", type=Path, help="the SQLite database")
    for command in (sender, worker):
        command.add_argument("--url", default="amqp://guest:guest@127.0.0.1:5672")
    opener.add_argument("--accounts", type=int, default=1_000)
    opener.add_argument("--transfers", type=int, default=100_000)
    opener.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
