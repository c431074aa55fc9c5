"""Values that the maker puts in and the tests look for. Released fixtures have them: only add."""

from datetime import UTC, datetime
from decimal import Decimal

from support import MIB

# 90 years, which no lifetime in a fixture may fall short of.
AGES_SECONDS = 90 * 365 * 86_400
AGES_MILLIS = 1000 * AGES_SECONDS

# What the broker forgets with time, it must keep for as long as it can.
SETTINGS = {
    "amqp_max_link_seconds": AGES_SECONDS,
    "kafka_max_idle_seconds": 2**32 - 1,
    "kafka_retention_seconds": 0,
    "xmpp_resume_seconds": AGES_SECONDS,
}

PROPERTIES = {
    "content_type": "application/json",
    "content_encoding": "utf-8",
    "priority": 3,
    "correlation_id": "conversation-1",
    "reply_to": "answers",
    "message_id": "order-1",
    "timestamp": 1_700_000_000,
    "type": "order.placed",
    "user_id": "guest",
    "app_id": "shop",
}
HEADERS = {
    "text": "grüß",
    "number": -(2**40),
    "truth": True,
    "amount": Decimal("12.34"),
    "when": datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC),
    "list": [1, "two"],
    "table": {"nothing": None},
}
# Above 1 MiB, so that it is written in parts.
LARGE_BODY = bytes(range(251)) * (5 * MIB // 4 // 251)
COMPRESSIBLE_TEXT = "squeezed " * 200
# More than one batch of a commit takes.
COMMITTED_BODIES = ["in the commit"] * 1100 + ["last in the commit"]
# Over one frame of 512 bytes.
RESERVED_BODY = "reserved " * 70
RECORD_TIMESTAMP = 1_700_000_000_000
