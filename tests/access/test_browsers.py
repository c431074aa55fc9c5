"""Cookies, CSRF tokens, security headers, and what a foreign page can borrow from a browser."""

import pytest

from access.people import EVERYTHING, add_user, guest
from support.api import Api, path
from support.client import unique
from support.waiting import wait_until

CONSOLE = {"X-Requested-With": "waybill-console"}
FOREIGN_PAGES = [
    {"Origin": "https://evil.example"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
]


@pytest.fixture
def broker(shared_broker):
    return shared_broker


def log_in(user, **options):
    """Returns a client that has only the cookie, and the answer."""
    browser, login = Api(user.broker, None), {"username": user.name, "password": user.password}
    return browser, browser.send("POST", "/api/session", json=login, **options)


def csrf(response):
    return {"X-CSRF-Token": response.json()["csrf_token"]}


def declare(client, headers):
    return client.send("PUT", path("queues", "/", unique("q")), json={}, headers=headers)


def test_session_begins_with_a_guarded_cookie_and_ends_for_good(broker):
    user = add_user(broker, tags="monitoring")
    browser, response = log_in(user)
    cookie, *attributes = response.headers["Set-Cookie"].split("; ")

    assert attributes == ["HttpOnly", "SameSite=Strict"]
    assert browser.get("session") == response.json()
    assert browser.get("whoami") == {"name": user.name, "tags": ["monitoring"]}

    assert browser.send("DELETE", "/api/session", headers=csrf(response)).status_code == 204
    assert not browser.session.cookies
    replayed = browser.send("GET", "/api/whoami", headers={"Cookie": cookie})
    assert (replayed.status_code, replayed.json()["error"]) == (401, "not_authenticated")


def test_no_cookie_for_a_wrong_password_or_a_user_without_a_role(broker):
    user = add_user(broker)
    for person, error in [
        (user._replace(password="x"), "not_authenticated"),
        (user, "not_authorised"),
    ]:
        _, response = log_in(person)
        assert (response.json()["error"], "Set-Cookie" in response.headers) == (error, False)


def test_change_with_a_cookie_needs_the_token_of_that_session(broker):
    user = add_user(broker, tags="management")
    (browser, own), (_, other) = log_in(user), log_in(user)

    for headers in [{}, {"X-CSRF-Token": ""}, csrf(other)]:
        assert "X-CSRF-Token" in declare(browser, headers).json()["reason"]
        assert browser.send("DELETE", "/api/session", headers=headers).status_code == 403
    assert declare(browser, csrf(own)).status_code == 201


@pytest.mark.parametrize("page", FOREIGN_PAGES, ids=str)
def test_foreign_page_changes_nothing_with_a_cookie_or_a_remembered_password(broker, page):
    user = add_user(broker, tags="management")
    browser, response = log_in(user)

    assert declare(browser, page | csrf(response)).status_code == 403
    assert declare(user.api(), page).status_code == 403
    assert log_in(user, headers=page)[1].status_code == 403
    answer = user.api().send("GET", "/api/whoami", headers=page)
    assert not [name for name in answer.headers if name.lower().startswith("access-control")]


def test_own_and_listed_pages_may_make_changes(new_broker):
    broker = new_broker(allowed_origins="https://ops.example").start()
    api = add_user(broker, tags="management").api()

    for page in [
        {"Origin": api.base},
        {"Origin": "https://ops.example", "Sec-Fetch-Site": "cross-site"},
        {"Origin": "https://behind.a-proxy.example", "Sec-Fetch-Site": "same-origin"},
    ]:
        assert declare(api, page).status_code == 201


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Origin": "https://evil.example"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
    ids=str,
)
def test_guest_and_free_metrics_are_for_this_machine_only(broker, headers):
    cookie = log_in(guest(broker))[1].headers["Set-Cookie"].split(";")[0]
    nobody, monitor = Api(broker, None), add_user(broker, tags="monitoring").api()

    assert Api(broker).send("GET", "/api/whoami", headers=headers).status_code == 401
    assert nobody.send("GET", "/api/whoami", headers={"Cookie": cookie}).ok
    assert (
        nobody.send("GET", "/api/whoami", headers=headers | {"Cookie": cookie}).status_code == 401
    )
    assert nobody.send("GET", "/metrics").ok
    assert nobody.send("GET", "/metrics", headers=headers).status_code == 401
    assert (
        add_user(broker, tags="management")
        .api()
        .send("GET", "/metrics", headers=headers)
        .status_code
        == 401
    )
    assert monitor.send("GET", "/metrics", headers=headers).ok


@pytest.mark.parametrize("route", ["/", "/api/overview", "/api/nothing", "/health/ready", "/mqtt"])
def test_every_answer_has_the_security_headers(broker, route):
    headers = Api(broker, None).send("GET", route).headers
    policy = headers["Content-Security-Policy"]

    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
        policy.split("; ")
    )
    assert "unsafe" not in policy
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Cache-Control"] in {"no-store", "no-cache"}


def test_browser_is_asked_for_a_password_unless_it_is_showing_the_console(broker):
    nobody = Api(broker, None)

    assert nobody.send("GET", "/api/overview").headers["WWW-Authenticate"].startswith("Basic")
    assert "WWW-Authenticate" not in nobody.send("GET", "/api/overview", headers=CONSOLE).headers


@pytest.mark.parametrize("change", [None, {"password": "new"}, {"tags": ""}], ids=str)
def test_session_ends_with_its_user_password_or_role(broker, api, change):
    user = add_user(broker, tags="management")
    browser, _ = log_in(user)

    api.send("PUT" if change else "DELETE", path("users", user.name), json=change)
    api.put("users", user.name, password=user.password, tags="management")

    assert browser.send("GET", "/api/whoami").json()["error"] == "not_authenticated"


def test_session_loses_a_permission_at_once(broker, api):
    user = add_user(broker, tags="management")
    browser, response = log_in(user)

    api.put("permissions", "/", user.name, **EVERYTHING | {"configure": ""})

    assert declare(browser, csrf(response)).json()["error"] == "not_authorised"


def test_sessions_run_out_and_a_user_has_only_so_many(new_broker, broker):
    user = add_user(broker, tags="management")
    browsers = [log_in(user)[0] for _ in range(65)]
    assert [it.send("GET", "/api/session").status_code for it in browsers[:2]] == [401, 200]

    browser, response = log_in(guest(new_broker(session_lifetime="1s").start()))
    assert response.ok
    wait_until(lambda: not browser.send("GET", "/api/session").ok, "the session has run out")
