"""The HTTP API, through an ordinary HTTP client."""

from urllib.parse import quote

import requests

from support.waiting import PATIENCE_SECONDS


def path(*parts):
    """`path("queues", "/", "a b")` is `/api/queues/%2F/a%20b`."""
    return "/api/" + "/".join(quote(str(part), safe="") for part in parts)


class Api:
    """`get`, `put`, `post` and `delete` insist on success, and return the JSON, if there is any."""

    def __init__(self, broker, user="guest", password="guest"):
        self.base = f"http://{broker.host}:{broker.http_port}"
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.auth = (user.encode(), password.encode()) if user else None

    def send(self, method, route, **options):
        """Returns the response, whatever its status."""
        return self.session.request(method, self.base + route, timeout=PATIENCE_SECONDS, **options)

    def get(self, *parts, **query):
        return self._json(self.send("GET", path(*parts), params=query))

    def put(self, *parts, **fields):
        return self._json(self.send("PUT", path(*parts), json=fields))

    def post(self, *parts, **fields):
        return self._json(self.send("POST", path(*parts), json=fields))

    def delete(self, *parts, **query):
        return self._json(self.send("DELETE", path(*parts), params=query))

    @staticmethod
    def _json(response):
        assert response.ok, f"{response.status_code}: {response.text}"
        return response.json() if response.content else None
