"""A scraper, and a webhook that receives."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.api import Api


class Scrape:
    def __init__(self, broker):
        response = Api(broker, user=None).send("GET", "/metrics")
        assert response.ok, response.text
        families = text_string_to_metric_families(response.text)
        self.samples = [sample for family in families for sample in family.samples]
        self.names = {sample.name for sample in self.samples}

    def values(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == f"waybill_{name}")
        return [sample.value for sample in named if labels.items() <= sample.labels.items()]


class Webhook(BaseHTTPRequestHandler):
    """Answers with the server's `statuses`, and then with 200."""

    def do_POST(self):
        post = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.authorization = self.headers["Authorization"]
            self.server.posts.append(post)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def scrape():
    return Scrape


@pytest.fixture
def webhook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.statuses, server.posts = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()
