"""Several `waybill` processes that are each other's peers."""

import requests

from support.api import Api, path
from support.broker import Broker
from support.waiting import wait_until

SECRET = "a secret that only these tests know"


class Cluster:
    """Nodes that are not started yet. Leaving its `with` ends them, and fails if one has panicked.

    `nodes` are in the order of their names, so the first of a new cluster leads first. `grown_from`
    is a stopped single broker, which becomes one of them and brings its data.
    """

    def __init__(self, folder, size=3, *, grown_from=None, **settings):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.settings = {"cluster_secret": SECRET} | settings
        self._made = [grown_from] if grown_from else []
        while len(self._made) < size:
            self._make_node()
        self.nodes = sorted(self._made, key=lambda node: node.node)
        for node in self.nodes:
            node.settings |= self.settings | {"peers": self.peers}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self._made:
            node.close()
        assert not [node.node for node in self._made if "panicked" in node.stderr]

    @property
    def peers(self):
        return ",".join(node.node for node in self.nodes)

    @property
    def awake(self):
        return [node for node in self.nodes if node.running and not node.paused]

    def start(self, *, wait=True):
        """Starts the nodes that are not running."""
        for node in self.nodes:
            if not node.running:
                node.start(wait=False)
        return self.wait_ready() if wait else self

    def wait_ready(self):
        """Waits for the nodes that have been started, and not been stopped, killed or paused."""
        for node in self.nodes:
            if node.process and node.process.returncode is None and not node.paused:
                wait_until(node.is_ready, lambda node=node: f"{node.node} is ready: {_why(node)}")
        return self

    def new_node(self, **settings):
        """Not started, and no member. Append it to `nodes` once the cluster has added it."""
        node = self._make_node()
        node.settings |= self.settings | {"peers": f"{self.peers},{node.node}"} | settings
        return node

    def leader(self, vhost="/", *, among=None):
        """Waits until the nodes that are awake, or those given, agree on one of themselves."""

        def agreed():
            nodes = among or self.awake
            names = {leader_known_to(node, vhost) for node in nodes}
            return next((node for node in nodes if names == {node.node}), None)

        return wait_until(agreed, f"the nodes agree on who leads vhost '{vhost}'")

    def followers(self, vhost="/"):
        """The other nodes that are awake."""
        leader = self.leader(vhost)
        return [node for node in self.awake if node is not leader]

    def _make_node(self):
        self._made.append(self._new_broker(self.folder / f"node-{len(self._made)}"))
        return self._made[-1]

    def _new_broker(self, folder):
        return Broker(folder)


def leader_known_to(node, vhost="/"):
    """The name of the leader as the node reports it, or `None`."""
    login = [node.settings.get(setting, "guest") for setting in ("user", "password")]
    try:
        response = Api(node, *login).send("GET", path("cluster"))
    except requests.ConnectionError:
        return None
    journals = response.json()["journals"] if response.ok else []
    return next((journal["leader"] for journal in journals if journal["vhost"] == vhost), None)


def _why(node):
    try:
        return node.http_get("/health/ready")[1]
    except OSError as error:
        return error
