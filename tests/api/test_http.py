"""What all routes share: their description, their errors, and patience with slow clients."""

import http.client
import json
import re
import socket
import time

import pytest
from openapi_spec_validator import validate

from support import ROOT
from support.api import Api, path
from support.waiting import PATIENCE_SECONDS, wait_until

GUEST = {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q="}
PAYLOAD = "x" * (12 << 20)
GET = json.dumps({"count": 1, "ackmode": "ack_requeue_true"})


@pytest.fixture
def impatient(new_broker):
    return new_broker(login_timeout="500ms").start()


def begin(broker, method, route, length, headers=GUEST):
    """Sends a request's head."""
    client = http.client.HTTPConnection(broker.host, broker.http_port, timeout=PATIENCE_SECONDS)
    client.putrequest(method, route)
    for name, value in (headers | {"Content-Length": length}).items():
        client.putheader(name, value)
    client.endheaders()
    return client


def ask_for_a_large_answer(broker):
    api = Api(broker)
    api.put("queues", "/", "large")
    api.post("exchanges", "/", "amq.default", "publish", routing_key="large", payload=PAYLOAD)
    client = begin(broker, "POST", path("queues", "/", "large", "get"), len(GET))
    client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
    client.send(GET.encode())
    return client


def test_the_description_is_valid_and_needs_no_login(shared_broker):
    validate(Api(shared_broker, user=None).get("openapi.json"))


def test_the_manual_lists_every_route(host):
    def outline(route):
        return re.sub(r"{\w+}", "*", route).removeprefix("/api")

    listed = set()
    for route in re.findall(r"`(/[^` ]*)`", (ROOT / "docs/api.md").read_text()):
        # `/a[/b][/c]` stands for `/a`, `/a/b` and `/a/b/c`.
        parts = route.replace("]", "").split("[")
        listed |= {outline("".join(parts[: end + 1])) for end in range(len(parts))}

    assert {outline(route) for route in host.api.get("openapi.json")["paths"]} - listed == set()


def test_every_route_that_reads_answers_as_described(host, queue):
    names = {"vhost": host.name, "name": queue, "user": "guest"}
    for template, item in host.api.get("openapi.json")["paths"].items():
        if "get" in item and template != "/api/backup":
            route = re.sub(r"{(\w+)}", lambda found: names.get(found[1], "1"), template)
            assert host.api.send("GET", route).status_code in {200, 400, 401, 404, 503}, route


@pytest.mark.parametrize(
    ("method", "route", "status", "cause"),
    [
        ("GET", "/api/quesu", 404, "/api/quesu"),
        ("GET", "/api/shovels", 404, "no shovels"),
        ("PUT", "/api/operator-policies/%2F/cap", 404, "no operator policies"),
        ("GET", "/api/queues/elsewhere", 404, "vhost 'elsewhere'"),
        ("GET", "/api/queues/%2F/%FF", 400, "UTF-8"),
        ("POST", "/api/overview", 405, "POST"),
    ],
)
def test_what_is_not_there_is_named_in_json(host, method, route, status, cause):
    response = host.api.send(method, route)

    assert response.status_code == status
    assert cause in response.json()["reason"]


def test_a_final_slash_is_ignored(host):
    assert host.api.send("GET", "/api/nodes/?columns=running").json() == [{"running": True}]


@pytest.mark.parametrize(("headers", "status"), [(GUEST, 413), ({}, 401)])
@pytest.mark.parametrize("route", ["/api/definitions", "/api/queues/%2F/jobs/get"])
def test_a_body_is_refused_before_it_is_sent(shared_broker, route, headers, status):
    assert begin(shared_broker, "POST", route, 1 << 30, headers).getresponse().status == status


def test_a_client_that_sends_all_of_too_large_a_body_hears_why_it_is_refused(shared_broker):
    client = begin(shared_broker, "PUT", path("queues", "/", "jobs"), len(PAYLOAD))

    client.send(PAYLOAD.encode())

    assert "over 1048576 bytes" in json.load(client.getresponse())["reason"]


def test_an_upload_may_be_slow_but_may_not_stop(impatient):
    body = b'{"durable": true}'
    stopped = begin(impatient, "PUT", path("queues", "/", "never"), len(body))
    slow = begin(impatient, "PUT", path("queues", "/", "jobs"), len(body))

    for byte in body:
        slow.send(bytes([byte]))
        time.sleep(0.08)

    assert (slow.getresponse().status, stopped.getresponse().status) == (201, 408)


def test_an_answer_may_be_read_slowly(impatient):
    response, pieces = ask_for_a_large_answer(impatient).getresponse(), []

    while piece := response.read(128 << 10):
        pieces.append(piece)
        time.sleep(0.015)

    assert json.loads(b"".join(pieces))[0]["payload"] == PAYLOAD


def test_a_client_that_does_not_read_is_dropped(impatient):
    response = ask_for_a_large_answer(impatient).getresponse()

    # An idle connection lasts for the same patience, so a few in turn outlast the stalled one.
    for _ in range(3):
        with socket.create_connection((impatient.host, impatient.http_port)) as idle:
            wait_until(lambda idle=idle: not idle.recv(1000), "the idle connection is closed")

    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        response.read()


def test_act_is_carried_through_when_its_client_leaves(broker, api):
    queues = [{"vhost": "/", "name": f"q{number}", "durable": True} for number in range(3000)]
    body = json.dumps({"queues": queues}).encode()
    client = begin(broker, "POST", "/api/definitions", len(body))
    client.send(body)
    wait_until(lambda: api.get("audit"), "the import has begun")
    client.close()

    wait_until(lambda: api.get("audit")[0]["outcome"] == "done", "it has ended")
    assert api.get("queues", page=1, page_size=1)["total_count"] == len(queues)


def test_bodies_are_taken_as_rabbitmqadmin_writes_them(api):
    api.put("vhosts", "shop", name="shop", tracing="false", vhost="/")
    api.put("users", "ann", name="ann", password="secret", tags="", vhost="/")
    quorum = {"queue_type": "quorum", "arguments": {"x-queue-type": "quorum"}}
    api.put("queues", "/", "q", name="q", durable="true", vhost="/", **quorum)
    message = {"routing_key": "q", "payload": "hi", "exchange": "amq.default", "vhost": "/"}
    api.post("exchanges", "/", "amq.default", "publish", **message)

    order = {"count": "1", "ackmode": "ack_requeue_true", "queue": "q", "payload_file": "out"}
    assert api.post("queues", "/", "q", "get", **order)[0]["payload"] == "hi"
    # Its tables cannot show a null.
    assert all(None not in user.values() for user in api.get("users"))
    assert [user["name"] for user in api.get("users", "without-permissions")] == ["ann"]
