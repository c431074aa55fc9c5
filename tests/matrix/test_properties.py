"""The table "What a message keeps" of docs/protocols.md."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

from support.features import dead_letters_to, queue_with, reject_next
from support.protocols import (
    ROWS,
    WITH_PROPERTIES,
    WITH_TEXT_HEADERS,
    WITH_TYPED_HEADERS,
    Amqp,
    Mqtt5,
    Stomp,
)
from support.protocols.base import Message, Queue, Topic
from support.protocols.routes import routes

PROPERTIES = {
    "content_type": "application/json; charset=utf-8",
    "content_encoding": "identity",
    "correlation_id": "order:17",
    "message_id": "message:1",
    "type": "order.placed",
    "app_id": "shop",
    "timestamp_seconds": 1_800_000_000,
    "priority": 7,
}
TEXT_HEADERS = {
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "tracestate": "shop=1,bank=2",
    "escaped": "a:b\\c ",
    "größe": "東京",
    "empty": "",
    "digits": "007",
}
# Each value, and its text.
TYPED_HEADERS = {
    "small": (-7, "-7"),
    "large": (2**53 + 1, "9007199254740993"),
    "decimal": (Decimal("12.05"), "12.05"),
    "yes": (True, "true"),
    "no": (False, "false"),
    "time": (datetime(2027, 1, 15, 8, tzinfo=UTC), "1800000000000"),
    "null": (None, ""),
    "nulls": ([None, None], "[null,null]"),
    "table": ({"a": {"b": [1, 'say "hi"', None]}}, '{"a":{"b":[1,"say \\"hi\\"",null]}}'),
    "bytes": (b"\x00\xff", "hex:00ff"),
}
CELERY_HEADERS = {
    "lang": "py",
    "task": "billing.charge",
    "eta": None,
    "retries": 0,
    "timelimit": [None, None],
    "argsrepr": "(2, 'EUR')",
    "ignore_result": False,
    "stamps": {},
}
HOUR_SECONDS = 3600
WITHOUT_PROPERTIES = [row for row in ROWS if not row.has_properties]


def fields_of(delivery, names):
    return {name: getattr(delivery, name) for name in names}


def headers_of(delivery, names):
    return {name: delivery.headers.get(name, "is missing") for name in names}


@routes(WITH_PROPERTIES, WITH_PROPERTIES)
def test_properties_headers_and_expiry_cross(route):
    message = Message(b"{}", headers=TEXT_HEADERS, expiry_seconds=HOUR_SECONDS, **PROPERTIES)

    delivery = route.carry(message)

    assert fields_of(delivery, PROPERTIES) == PROPERTIES
    assert headers_of(delivery, TEXT_HEADERS) == TEXT_HEADERS
    assert HOUR_SECONDS - 60 < delivery.expiry_seconds <= HOUR_SECONDS + 1


@routes(consumers=WITH_PROPERTIES)
def test_bare_message_gains_no_properties(route):
    names = [*PROPERTIES, "expiry_seconds", "reply_to", "user_id"]

    delivery = route.carry(Message(b"bare"))

    assert fields_of(delivery, names) == dict.fromkeys(names)


@routes(WITH_PROPERTIES, WITHOUT_PROPERTIES)
def test_body_reaches_a_consumer_that_has_no_properties(route):
    message = Message(b"{}", headers=TEXT_HEADERS, expiry_seconds=HOUR_SECONDS, **PROPERTIES)

    route.send(replace(message, reply_to=route.producer.reply_address(Queue("answers"))))

    assert route.consumer.receive().body == b"{}"


@routes([Amqp, Stomp], WITH_PROPERTIES)
def test_checked_user_id_is_shown(route):
    assert route.carry(Message(user_id="guest")).user_id == "guest"


@routes([Mqtt5], [Amqp, Stomp])
def test_mqtt_cannot_claim_a_user_id(route):
    assert route.carry(Message(user_id="admin")).user_id is None


@routes(consumers=[row for row in ROWS if row.has_transient_messages], kinds=[Topic])
def test_persistence_is_shown(route, producer):
    for persistent in [True, False] if producer.has_transient_messages else [True]:
        assert route.carry(Message(persistent=persistent)).persistent == persistent


@routes(WITH_TYPED_HEADERS, WITH_TYPED_HEADERS)
def test_typed_headers_keep_their_types(route):
    headers = {name: value for name, (value, _) in TYPED_HEADERS.items()} | CELERY_HEADERS

    assert headers_of(route.carry(Message(headers=headers)), headers) == headers


@routes(WITH_TYPED_HEADERS, WITH_TEXT_HEADERS)
def test_typed_headers_become_text(route):
    headers = {name: value for name, (value, _) in TYPED_HEADERS.items()}

    delivery = route.carry(Message(headers=headers))

    assert headers_of(delivery, headers) == {
        name: text for name, (_, text) in TYPED_HEADERS.items()
    }


@routes(WITH_TYPED_HEADERS, [row for row in ROWS if not row.has_typed_headers])
def test_celery_task_reaches_any_consumer(route, consumer):
    delivery = route.carry(Message(b"[[2], {}, {}]", headers=CELERY_HEADERS))

    if consumer.has_properties:
        shown = headers_of(delivery, ["eta", "retries", "timelimit", "stamps"])
        assert shown == {"eta": "", "retries": "0", "timelimit": "[null,null]", "stamps": "{}"}


@routes()
def test_dead_letter_tells_its_history(channel, route, consumer):
    graveyard = route.destination
    if isinstance(graveyard, Queue):
        queue = queue_with(channel, **dead_letters_to(graveyard.name))
    else:
        dead_letters = {"dead_letter_routing_key": graveyard.dotted}
        queue = queue_with(channel, dead_letter_exchange="amq.topic", **dead_letters)
    channel.queue_bind(queue, "amq.topic", queue)
    route.producer.send(Topic(queue), Message(b"poison", expiry_seconds=HOUR_SECONDS))

    reject_next(channel, queue)

    delivery = route.consumer.receive()
    assert (delivery.body, delivery.expiry_seconds) == (b"poison", None)
    if consumer.has_properties:
        history = delivery.headers["x-death"]
        (death,) = history if consumer.has_typed_headers else json.loads(history)
        assert (death["queue"], death["reason"], death["count"]) == (queue, "rejected", 1)
        assert death["routing-keys"] == [queue]
        assert delivery.headers["x-first-death-reason"] == "rejected"
