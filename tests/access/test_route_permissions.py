"""Each route works with the role and the permissions in its row, and not with any less."""

import contextlib
import re
from urllib.parse import quote

import pytest

from access.people import EVERYTHING, add_user
from support.api import Api
from support.client import get
from support.kafka_wire import Wire, checked
from support.waiting import wait_until

# The roles that each role's routes must refuse.
LESSER_ROLES = {
    "management": [""],
    "policymaker": ["", "management", "monitoring"],
    "monitoring": ["", "management", "policymaker"],
    "administrator": ["", "management", "policymaker", "monitoring"],
}
# A permission in the virtual host, however narrow.
ENTRY = "entry"
ALL = {"all": True}

# Routes for no login, and those of the cookie, which test_browsers.py has.
ELSEWHERE = {"GET openapi.json", "POST session", "GET session", "DELETE session"}


def rows(role, needs, *routes, body=None, **values):
    return dict.fromkeys(routes, (role, needs.split(), body, values))


def reading(role, needs, routes, **values):
    return rows(role, needs, *(f"GET {route}" for route in routes.split()), **values)


# Whoever may use these is told that a single node has no others.
RESEATING = [
    f"{method} cluster/nodes/{{node}}{rest}"
    for method in ("PUT", "DELETE")
    for rest in ("", "/drain")
]
# Whoever may use these is told that there is no such branch.
OVERRULING = [
    "POST xa/{vhost}/{xid}/commit",
    "POST xa/{vhost}/{xid}/rollback",
    "DELETE xa/{vhost}/{xid}",
]
BINDINGS = "bindings/{vhost}/e/{source}/{kind}/{destination}"
ROUTES = {
    **reading(
        "management",
        "",
        """whoami overview cluster-name feature-flags vhosts queues queues/detailed exchanges
        bindings consumers connections channels policies ledger guarantees dead-letters alerts xa
        streams groups health/checks/alarms health/checks/local-alarms health/checks/virtual-hosts
        health/checks/is-in-service health/checks/ready-to-serve-clients healthchecks/node
        health/checks/port-listener/{port} health/checks/protocol-listener/{protocols}
        health/checks/node-is-quorum-critical""",
    ),
    **reading("management", "", "healthchecks/node/{name}", name="node"),
    **reading(
        "management",
        ENTRY,
        """vhosts/{vhost} vhosts/{vhost}/connections vhosts/{vhost}/channels queues/{vhost}
        queues/{vhost}/{name} queues/{vhost}/{name}/bindings exchanges/{vhost} bindings/{vhost}
        consumers/{vhost} policies/{vhost} ledger/{vhost} ledger/{vhost}/{name} guarantees/{vhost}
        guarantees/{vhost}/{name} dead-letters/{vhost} aliveness-test/{vhost} trace/{vhost}/{id}""",
    ),
    **reading(
        "management",
        ENTRY,
        "streams/{vhost} streams/{vhost}/{name} groups/{vhost} groups/{vhost}/{name}",
        name="log",
    ),
    **reading("management", ENTRY, f"{BINDINGS} {BINDINGS}/{{properties_key}}"),
    **reading(
        "management",
        ENTRY,
        """exchanges/{vhost}/{name} exchanges/{vhost}/{name}/bindings/source
        exchanges/{vhost}/{name}/bindings/destination""",
        name="x",
    ),
    **rows("management", "configure:new", "PUT queues/{vhost}/{name}", body={}, name="new"),
    **rows("management", "configure:q", "DELETE queues/{vhost}/{name}"),
    **rows("management", "configure:q", "DELETE queues/{vhost}/{name}/reservations"),
    **rows("management", "configure:q", "PUT queues/{vhost}/{name}/paused", body={"paused": False}),
    **rows("management", "read:q", "DELETE queues/{vhost}/{name}/contents"),
    **rows("management", "read:q", "GET queues/{vhost}/{name}/messages"),
    **rows("management", "read:q", "POST queues/{vhost}/{name}/leases", body={}),
    **rows("management", "read:q", "PUT leases/{id}", id="lease"),
    **rows("management", "read:q", "POST leases/{id}", body={"acknowledge": 1}, id="lease"),
    **rows(
        "management",
        "read:q",
        "POST queues/{vhost}/{name}/get",
        body={"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"},
    ),
    **rows(
        "management",
        "read:q write:dead",
        "POST queues/{vhost}/{name}/move",
        body=ALL | {"to": "dead"},
    ),
    **rows(
        "management",
        "configure:new",
        "PUT exchanges/{vhost}/{name}",
        body={"type": "direct"},
        name="new",
    ),
    **rows("management", "configure:x", "DELETE exchanges/{vhost}/{name}", name="x"),
    **rows(
        "management",
        "write:x",
        "POST exchanges/{vhost}/{name}/publish",
        body={"routing_key": "k", "payload": "m", "payload_encoding": "string", "properties": {}},
        name="x",
    ),
    **rows("management", "read:x write:q", f"POST {BINDINGS}", body={"routing_key": "new"}),
    **rows("management", "read:x write:q", f"DELETE {BINDINGS}/{{properties_key}}"),
    **rows("management", "read:dead", "GET dead-letters/{vhost}/{name}", name="dead"),
    **rows(
        "management",
        "read:dead write:q",
        "POST dead-letters/{vhost}/{name}/replay",
        body=ALL,
        name="dead",
    ),
    **rows(
        "management",
        "read:dead",
        "POST dead-letters/{vhost}/{name}/discard",
        body=ALL | {"reason": "test"},
        name="dead",
    ),
    **rows(
        "management",
        "configure:dead",
        "PUT dead-letters/{vhost}/{name}/owner",
        body={"owner": "ann"},
        name="dead",
    ),
    **rows("policymaker", ENTRY, "GET policies/{vhost}/{name}", "DELETE policies/{vhost}/{name}"),
    **rows(
        "policymaker",
        ENTRY,
        "PUT policies/{vhost}/{name}",
        body={"pattern": "^none$", "definition": {"max-length": 1}},
    ),
    **reading(
        "monitoring",
        "",
        """bridges outbox cluster nodes connections/{connection} connections/{connection}/channels
        connections/username/{user}""",
    ),
    **reading("monitoring", "", "nodes/{name}", name="node"),
    **reading("monitoring", "", "channels/{name}", name="channel"),
    **rows(
        "administrator", "", "DELETE connections/{connection}", "DELETE connections/username/{user}"
    ),
    **reading(
        "administrator",
        "",
        """users users/{name} users/{name}/permissions users/{name}/topic-permissions permissions
        permissions/{vhost}/{user} topic-permissions topic-permissions/{vhost}/{user} audit backup
        vhosts/{vhost}/permissions vhosts/{vhost}/topic-permissions definitions
        definitions/{vhost} users/without-permissions""",
        name="other",
    ),
    **rows(
        "administrator", "", "POST definitions", "POST definitions/{vhost}", body={"queues": []}
    ),
    **rows("administrator", "", *RESEATING),
    **rows("administrator", "", *OVERRULING, body={}, xid="1.00.00"),
    **reading("management", ENTRY, "xa/{vhost}"),
    **rows("administrator", "", "PUT users/{name}", body={"tags": ""}, name="other"),
    **rows("administrator", "", "DELETE users/{name}", name="other"),
    **rows("administrator", "", "POST users/bulk-delete", body={"users": ["other"]}),
    **rows("administrator", "", "PUT vhosts/{vhost}", "DELETE vhosts/{vhost}", vhost="spare"),
    **rows("administrator", "", "PUT permissions/{vhost}/{user}", body=EVERYTHING),
    **rows(
        "administrator",
        "",
        "PUT topic-permissions/{vhost}/{user}",
        body={"exchange": "x", "write": "", "read": ""},
    ),
    **rows(
        "administrator",
        "",
        "DELETE permissions/{vhost}/{user}",
        "DELETE topic-permissions/{vhost}/{user}",
        "DELETE topic-permissions/{vhost}/{user}/{exchange}",
    ),
}


@pytest.fixture(scope="module")
def user(shared_broker):
    return add_user(shared_broker)


@pytest.fixture(scope="module")
def stream_and_group(shared_broker):
    with Wire(shared_broker) as kafka:
        checked(kafka.create("log"))
        checked(kafka.commit_offset("log", "log", 0))


@pytest.fixture
def scene(shared_broker, stream_and_group):
    """Something for each route to act on, among it another user's connection."""
    api, other = Api(shared_broker), add_user(shared_broker, "other")
    api.put("vhosts", "spare")
    api.put("topic-permissions", "/", "other", exchange="t", write=".*", read=".*")
    api.put("policies", "/", "q", pattern="^none$", definition={"max-length": 9})
    connection = other.amqp()
    channel = connection.channel()
    channel.confirm_delivery()
    channel.exchange_declare("x")
    channel.queue_declare("dead")
    channel.queue_declare(
        "q", arguments={"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    )
    channel.queue_bind("q", "x", "k")
    for _ in range(3):
        channel.basic_publish("x", "k", "m")
    channel.basic_reject(get(channel, "q").tag, requeue=False)
    wait_until(lambda: api.get("queues", "/", "dead")["messages"], "there is a dead letter")
    name = api.get("connections", "username", "other")[-1]["name"]

    yield {
        "node": api.get("nodes")[0]["name"],
        "channel": api.get("connections", name, "channels")[0]["name"],
        "connection": name,
        "port": str(shared_broker.amqp_port),
        **{"vhost": "/", "name": "q", "user": "other", "exchange": "t", "protocols": "amqp"},
        **{"source": "x", "kind": "q", "destination": "q", "properties_key": "k", "id": "1"},
    }
    with contextlib.suppress(Exception):
        connection.close()


def grant(user, role, permissions):
    """With `None`, the user cannot enter the virtual host."""

    def pattern(access):
        return (
            f"^({'|'.join(it.split(':')[1] for it in permissions if it.startswith(f'{access}:'))})$"
        )

    api = Api(user.broker)
    api.put("users", user.name, tags=role)
    api.put(
        "permissions",
        "/",
        user.name,
        **{it: pattern(it) if permissions else "" for it in EVERYTHING},
    )
    if permissions is None:
        api.delete("permissions", "/", user.name)


def test_table_has_every_route_that_the_api_describes(shared_broker):
    paths = Api(shared_broker, None).get("openapi.json")["paths"]
    described = {
        f"{method.upper()} {path.removeprefix('/api/')}" for path in paths for method in paths[path]
    }

    assert described == set(ROUTES) | ELSEWHERE


@pytest.mark.parametrize("route", ROUTES)
def test_route_needs_exactly_its_role_and_permissions(user, scene, route):
    (method, template), (role, needs, body, values) = route.split(), ROUTES[route]
    grant(user, role, needs)
    is_of_lease = values.get("id") == "lease"
    values = scene | {field: scene.get(value, value) for field, value in values.items()}

    def take_lease():
        if is_of_lease:
            values["id"] = user.api().post("queues", "/", "q", "leases")["lease"]

    def answer(client):
        url = re.sub(r"{(\w+)}", lambda field: quote(values[field[1]], safe=""), template)
        return client.send(method, f"/api/{url}", json=body)

    def is_refused():
        response = answer(user.api())
        # Another user's connection is not admitted to exist.
        is_hidden = response.status_code == 404 and template.startswith(("connections", "channels"))
        has_ended = response.status_code == 410 and is_of_lease
        return (
            is_hidden
            or has_ended
            or (response.status_code, response.json()["error"])
            == (
                401,
                "not_authorised",
            )
        )

    take_lease()
    assert answer(Api(user.broker, None)).status_code == 401
    for lesser in LESSER_ROLES[role]:
        grant(user, lesser, needs)
        assert is_refused(), f"with the role {lesser!r}"
    for withheld in needs:
        grant(user, role, None if withheld == ENTRY else [it for it in needs if it != withheld])
        assert is_refused(), f"without {withheld}"

    grant(user, role, needs or None)
    take_lease()
    response = answer(user.api())
    expected = 409 if route in RESEATING else 404 if route in OVERRULING else None
    assert response.status_code == expected if expected else response.ok, response.text


def test_lists_show_a_management_user_only_its_own_hosts_and_connections(user, scene):
    grant(user, "management", None)
    lists = ["vhosts", "queues", "exchanges", "bindings", "consumers", "connections", "channels"]
    for route in [*lists, "policies", "ledger", "guarantees", "dead-letters", "streams", "groups"]:
        assert user.api().get(route) == [], route

    grant(user, "monitoring", None)
    assert scene["connection"] in [it["name"] for it in user.api().get("connections")]
    assert "q" in [it["name"] for it in user.api().get("queues")]
