"""Takes the figures for XMPP: chat between pairs of accounts, and connections that do nothing."""

import contextlib
import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from . import api
from .brokers import LOOPBACK, WARM_UP_SECONDS, Broker, Waybill
from .crowds import SPARE_FILES, allow_open_files
from .errors import ComparisonError
from .kinds import Chat, Protocol, Row
from .measure import say, settled_resident_bytes
from .prosody import Prosody
from .scenarios import CHAT_WINDOWS, XMPP_IDLE, XMPP_IDLE_CONNECTIONS, XMPP_IDLE_MEMORY
from .table import format_figure
from .xmpp_client import PASSWORD, Pair, Session, chat

# Of PASSWORD, at Argon2's least cost. Waybill would replace a hash of another kind with a slow one.
PASSWORD_HASH = "$argon2id$v=19$m=8,t=1,p=1$YmVuY2htYXJr$LjNwPlbZfbfg9zCBT3rLMQ"


def measure_chat(broker: Broker, scenario: Chat, seconds: float, repeats: int) -> dict[Row, float]:
    say(f"{broker.name}, {scenario.name}:")
    users = [f"user{number}" for number in range(2 * scenario.pairs)]
    runs = []
    with broker.running(), _logins(broker, is_resumable=scenario.is_resumable) as log_in:
        _add_accounts(broker, users)
        pairs = [Pair(log_in(users[n]), log_in(users[n + 1])) for n in range(0, len(users), 2)]
        window = _fastest_window(broker, scenario, pairs)
        for _ in range(repeats):
            runs.append(_time_chat(broker, scenario, pairs, window, seconds))
            rate, cpu, share = (format_figure(runs[-1][row], row.unit) for row in scenario.rows)
            say(f"  {rate} at {cpu} (client {share})")
    say(f"  with {window} in flight\n")
    return {row: statistics.median(run[row] for run in runs) for row in scenario.rows}


def _fastest_window(broker: Broker, scenario: Chat, pairs: Sequence[Pair]) -> int:
    """Trying them is the warm-up."""

    def rate(window: int) -> float:
        return _time_chat(broker, scenario, pairs, window, WARM_UP_SECONDS / 2)[scenario.rate]

    return max(CHAT_WINDOWS, key=rate)


def _time_chat(
    broker: Broker, scenario: Chat, pairs: Sequence[Pair], window: int, seconds: float
) -> dict[Row, float]:
    server_before = broker.server.cpu_seconds()
    client_before, start = time.process_time(), time.monotonic()
    messages = chat(pairs, window, seconds)
    client_seconds, elapsed = time.process_time() - client_before, time.monotonic() - start
    return {
        scenario.rate: messages / elapsed,
        scenario.cpu: 1e6 * (broker.server.cpu_seconds() - server_before) / messages,
        scenario.client_share: 100 * client_seconds / elapsed,
    }


def measure_xmpp_idle(broker: Broker) -> dict[Row, float]:
    """The growth of a new server's resident memory, with an account for each connection.

    Making the accounts counts too, as Waybill loads them then, and Prosody when they log in.
    """
    allow_open_files(XMPP_IDLE_CONNECTIONS + SPARE_FILES)
    say(f"{broker.name}, {XMPP_IDLE}:")
    users = [f"user{number}" for number in range(XMPP_IDLE_CONNECTIONS)]
    with broker.running(), _logins(broker) as log_in:
        # What only the first login loads is no connection's cost.
        _add_accounts(broker, ["first"])
        log_in("first")
        empty_bytes = settled_resident_bytes(broker, steady_seconds=1)
        _add_accounts(broker, users)
        sessions = [log_in(user) for user in users]
        growth_bytes = settled_resident_bytes(broker) - empty_bytes
        for session in sessions:
            session.ping()
    kibibytes = growth_bytes / XMPP_IDLE_CONNECTIONS / 1024
    say(f"  {format_figure(kibibytes, XMPP_IDLE_MEMORY.unit)}\n")
    return {XMPP_IDLE_MEMORY: kibibytes}


@contextlib.contextmanager
def _logins(broker: Broker, *, is_resumable: bool = False) -> Iterator[Callable[[str], Session]]:
    """Gives a way to log in, and closes those sessions at the end."""
    address = (LOOPBACK, broker.ports[Protocol.XMPP])
    with contextlib.ExitStack() as cleanup:

        def log_in(user: str) -> Session:
            session = Session(address, user, is_resumable=is_resumable)
            cleanup.callback(session.close)
            return session

        try:
            yield log_in
        except OSError as error:
            raise ComparisonError(f"{broker.name} failed an XMPP client: {error}") from None


def _add_accounts(broker: Broker, names: Sequence[str]) -> None:
    """Logins are not timed, so each server gets the cheapest hash that it takes."""
    if isinstance(broker, Prosody):
        broker.add_accounts(names, PASSWORD)
        return
    assert isinstance(broker, Waybill)
    everything = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    definitions = {
        "users": [{"name": name, "password_hash": PASSWORD_HASH, "tags": []} for name in names],
        "permissions": [{"user": name, **everything} for name in names],
    }
    with api.connected(broker) as connection:
        api.ask(connection, "/api/definitions", json.dumps(definitions))
