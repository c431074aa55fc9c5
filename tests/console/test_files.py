"""The console's files, as the binary serves them."""

import pytest

from support.api import Api


@pytest.mark.parametrize(
    ("route", "content_type"),
    [
        ("/", "text/html"),
        ("/console/console.js", "text/javascript"),
        ("/console/console.css", "text/css"),
        ("/console/icon.svg", "image/svg+xml"),
        ("/console/licences.txt", "text/plain"),
    ],
)
def test_a_file_needs_no_login_and_is_sent_only_once(shared_broker, route, content_type):
    stranger = Api(shared_broker, user=None)
    first = stranger.send("GET", route)
    assert first.status_code == 200
    assert first.headers["Content-Type"].startswith(content_type)
    assert first.headers["Cache-Control"] == "no-cache"

    again = stranger.send("GET", route, headers={"If-None-Match": f"W/{first.headers['ETag']}"})
    assert (again.status_code, again.content) == (304, b"")
    outdated = stranger.send("GET", route, headers={"If-None-Match": '"older"'})
    assert outdated.content == first.content


@pytest.mark.parametrize("name", ["missing.js", "..%2FCargo.toml", "..%2Fconsole%2Fconsole.js"])
def test_nothing_else_is_served(shared_broker, name):
    assert shared_broker.http_status(f"/console/{name}") == 404
