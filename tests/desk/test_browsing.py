"""Looking into a queue over HTTP."""

import base64

import pytest

from support import MIB
from support.api import path
from support.client import declare_queue, drain, texts_and_redelivered
from support.features import queue_with, store


def browse(api, queue, **query):
    return api.get("queues", "/", queue, "messages", **query)


def payloads(page):
    return [message["payload"] for message in page["items"]]


def test_shows_a_message_whole_and_leaves_it_as_it_was(api, channel, queue):
    store(channel, queue, "hello", message_id="m-1", headers={"tries": 3})

    [message] = browse(api, queue)["items"]

    assert (message["payload"], message["payload_encoding"]) == ("hello", "string")
    assert message["properties"]["message_id"] == "m-1"
    assert message["properties"]["headers"] == {"tries": 3}
    assert (message["persistent"], message["protocol"]) == (True, "AMQP 0-9-1")
    assert texts_and_redelivered(drain(channel, queue)) == [("hello", False)]


def test_pages_go_in_the_order_of_delivery(api, channel, post):
    queue = queue_with(channel, max_priority=5)
    post(queue, "a", "b", "c")
    post(queue, "urgent", priority=5)

    first, second = (browse(api, queue, limit=3, offset=offset) for offset in (0, 3))

    assert (payloads(first), first["more"]) == (["urgent", "a", "b"], True)
    assert (payloads(second), second["more"]) == (["c"], False)


def test_finds_messages_by_selector_and_by_id(api, channel, queue):
    for amount in (5, 500, 5000):
        store(channel, queue, str(amount), headers={"amount": amount})

    large = browse(api, queue, selector="amount > 100")

    assert payloads(large) == ["500", "5000"]
    assert payloads(browse(api, queue, id=large["items"][1]["id"])) == ["5000"]
    assert payloads(browse(api, queue, id="1")) == []


def test_bytes_are_base64_and_text_is_cut_between_characters(api, channel, queue):
    store(channel, queue, b"\xff\x00\x01", "zoë".encode())

    binary, text = browse(api, queue, truncate=3)["items"]

    assert base64.b64decode(binary["payload"]) == b"\xff\x00\x01"
    assert (binary["payload_encoding"], binary["payload_truncated"]) == ("base64", False)
    assert (text["payload"], text["payload_bytes"], text["payload_truncated"]) == ("zo", 4, True)


def test_a_page_of_large_messages_ends_early(api, channel):
    queue = declare_queue(channel)
    store(channel, queue, *[b"x" * 9 * MIB] * 3)

    page = browse(api, queue)

    assert (len(page["items"]), page["more"]) == (2, True)
    assert len(browse(api, queue, truncate=10)["items"]) == 3


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ({"limit": 0}, "limit"),
        ({"limit": "many"}, "limit"),
        ({"selector": "amount >"}, "selector"),
        ({"cause": "boredom"}, "cause"),
        ({"id": "m-1"}, "id"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_a_bad_request_names_its_field(api, queue, query, field):
    response = api.send("GET", path("queues", "/", queue, "messages"), params=query)

    assert response.status_code == 400
    assert field in response.json()["reason"]


def test_a_missing_queue_is_not_found(api):
    assert api.send("GET", path("queues", "/", "nowhere", "messages")).status_code == 404
