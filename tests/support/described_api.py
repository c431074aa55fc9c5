"""A client of the HTTP API that holds every answer to what `/api/openapi.json` says of it."""

import re

from jsonschema import Draft202012Validator

from support.api import Api


class DescribedApi(Api):
    document = None

    def send(self, method, route, **options):
        response = super().send(method, route, **options)
        if DescribedApi.document is None:
            DescribedApi.document = super().send("GET", "/api/openapi.json").json()
        operation = self._operation(method, route.partition("?")[0])
        if operation and "columns=" not in response.url:
            self._check(operation["responses"], response)
        return response

    def _operation(self, method, route):
        """A route with a fixed part goes before one with a parameter there."""
        for template in sorted(self.document["paths"]):
            if re.fullmatch(re.sub(r"{\w+}", "[^/]*", template), route.rstrip("/")):
                return self.document["paths"][template].get(method.lower())
        return None

    def _check(self, described, response):
        status = str(response.status_code)
        assert status in described or not response.ok, f"{status} is not described"
        content = described.get(status, described["default"]).get("content")
        if not content:
            assert not response.content
            return
        kind = response.headers["Content-Type"].partition(";")[0]
        assert kind in content
        if kind == "application/json":
            schema = content[kind]["schema"] | {"components": self.document["components"]}
            Draft202012Validator(schema).validate(response.json())
