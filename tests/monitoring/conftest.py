"""A scraper, and a webhook that receives."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.metrics import Scrape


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
