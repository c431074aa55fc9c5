"""Runs three nodes of a broker on their defaults, on loopback only."""

import base64
import contextlib
import http.client
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .brokers import LOOPBACK, PEER_PORT, Broker, RabbitMQ, Waybill
from .errors import ComparisonError
from .processes import run

# Added to the port offset of the first.
NODE_OFFSETS = (0, 2, 4)
MAX_SETTLING_SECONDS = 300


class Cluster(ABC):
    name: str
    nodes: Sequence[Broker]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for node in self.nodes:
                stack.enter_context(node.starting())
            for node in self.nodes:
                node.wait_ready()
            yield

    def leader(self, queue: str) -> Broker:
        """Waits until the queue has a leader, and two followers that could take its place."""
        deadline = time.monotonic() + MAX_SETTLING_SECONDS
        while (leader := self._leader_if_whole(queue)) is None:
            if time.monotonic() > deadline:
                raise ComparisonError(f"{self.name} never had three replicas of {queue}")
            time.sleep(0.1)
        return leader

    def follower(self, queue: str) -> Broker:
        leader = self.leader(queue)
        return next(node for node in self.nodes if node is not leader)

    @abstractmethod
    def entrance(self, queue: str, *, leading: bool) -> Broker:
        """A node that will lead this queue, or will not, when a client declares it there."""

    @abstractmethod
    def _leader_if_whole(self, queue: str) -> Broker | None: ...


class WaybillCluster(Cluster):
    name = Waybill.name
    nodes: Sequence[Waybill]

    def __init__(self, binary: Path, port_offset: int) -> None:
        offsets = [port_offset + offset for offset in NODE_OFFSETS]
        self._names = [f"{LOOPBACK}:{PEER_PORT + offset}" for offset in offsets]
        settings = {"peers": ",".join(self._names), "cluster_secret": secrets.token_hex()}
        self.nodes = [Waybill(binary, offset, **settings) for offset in offsets]

    def entrance(self, queue: str, *, leading: bool) -> Broker:
        return self.leader(queue) if leading else self.follower(queue)

    def terms(self) -> int:
        """Each election, of any journal, raises this."""
        return sum(journal["term"] for journal in self._status()["journals"])

    def _leader_if_whole(self, queue: str) -> Broker | None:
        """The virtual host's leader leads all its queues."""
        if not all(node.is_ready() for node in self.nodes):
            return None
        (journal,) = (each for each in self._status()["journals"] if each["vhost"] == "/")
        if not (journal["leader"] and journal["can_lose_node"]):
            return None
        return self.nodes[self._names.index(journal["leader"])]

    def _status(self) -> Any:
        login = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
        connection = http.client.HTTPConnection(LOOPBACK, self.nodes[0].http_port, timeout=60)
        with contextlib.closing(connection):
            connection.request("GET", "/api/cluster", headers=login)
            response = connection.getresponse()
            if response.status != 200:
                raise ComparisonError(f"/api/cluster answered {response.status}")
            return json.load(response)


class RabbitMQNode(RabbitMQ):
    def __init__(self, home: Path, first_offset: int, number: int, cookie: str) -> None:
        super().__init__(home, first_offset + NODE_OFFSETS[number], [])
        self._names = [f"rabbit{each}@localhost" for each in range(len(NODE_OFFSETS))]
        self.node_name = self._names[number]
        self._cookie = cookie
        # Nodes find each other through one port mapper, which the first runs.
        self._runs_epmd = number == 0
        self._epmd_port -= NODE_OFFSETS[number]

    def control(self, program: str, *arguments: str) -> str:
        command = [self._script.with_name(program), "--node", self.node_name, *arguments]
        return run([str(part) for part in command], environment=self._whole_environment())

    def _prepare(self) -> None:
        super()._prepare()
        cookie = self._directory / ".erlang.cookie"
        cookie.touch(0o600)
        cookie.write_text(self._cookie)
        with (self._directory / "rabbitmq.conf").open("a") as settings:
            settings.write("cluster_formation.peer_discovery_backend = classic_config\n")
            for number, name in enumerate(self._names, 1):
                settings.write(f"cluster_formation.classic_config.nodes.{number} = {name}\n")


class RabbitMQCluster(Cluster):
    name = RabbitMQ.name
    nodes: Sequence[RabbitMQNode]

    def __init__(self, home: Path, port_offset: int) -> None:
        cookie = secrets.token_hex()
        numbers = range(len(NODE_OFFSETS))
        self.nodes = [RabbitMQNode(home, port_offset, number, cookie) for number in numbers]

    def entrance(self, queue: str, *, leading: bool) -> Broker:
        """A queue is led where it is declared, unless a policy sends it to the least busy node."""
        first = self.nodes[0]
        if not leading:
            policy = json.dumps({"queue-leader-locator": "balanced"})
            first.control("rabbitmqctl", "set_policy", queue, f"^{queue}$", policy)
        return first

    def _leader_if_whole(self, queue: str) -> Broker | None:
        answer = self.nodes[0].control(
            "rabbitmq-queues", "quorum_status", "--formatter", "json", queue
        )
        members = [dict(member) for member in json.loads(answer)]
        voters = [member for member in members if member["Membership"] == "voter"]
        states = {voter["Node Name"]: voter["Raft State"] for voter in voters}
        if sorted(states.values()) != ["follower", "follower", "leader"]:
            return None
        return next(node for node in self.nodes if states[node.node_name] == "leader")
