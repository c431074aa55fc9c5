"""A link on which a broker is slow to take a connection or to answer, as if far away."""

import contextlib
import select
import socket
import socketserver
import threading
import time

from support.broker import LOOPBACK


@contextlib.contextmanager
def slow_link(port, *, connect_seconds=0.0, answer_seconds=0.0):
    """Gives the port that leads to `port`."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            time.sleep(connect_seconds)
            with socket.create_connection((LOOPBACK, port)) as broker, contextlib.suppress(OSError):
                other = {broker: self.request, self.request: broker}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    if source is broker:
                        time.sleep(answer_seconds)
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
