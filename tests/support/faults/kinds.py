"""The faults. Each strikes on entering its `with`, and is over on leaving it.

Each yields the nodes that must go on confirming meanwhile.
"""

import contextlib
import time

from support.faults.history import Cut


class Faults:
    def __init__(self, cluster, history, random):
        self._cluster = cluster
        self._history = history
        self._random = random

    def plan(self, rounds):
        """Every kind comes once before any comes again."""
        kinds = [
            self.kill_follower,
            self.kill_leader,
            self.kill_all,
            self.kill_and_restart_leader,
            self.pause_follower,
            self.pause_leader,
            self.stop_leader,
            self.wipe,
            self.isolate_follower,
            self.isolate_leader,
            self.cut_one_way,
            self.leave_a_bridge,
        ]
        planned = []
        while len(planned) < (rounds or len(kinds)):
            planned += self._random.sample(kinds, len(kinds))
        return planned[: rounds or None]

    def kill_follower(self):
        return self._killed(self._follower())

    def kill_leader(self):
        return self._killed(self._cluster.leader())

    def kill_all(self):
        return self._killed(*self._cluster.nodes)

    @contextlib.contextmanager
    def kill_and_restart_leader(self):
        """It is back before the others have chosen another."""
        leader = self._cluster.leader()
        leader.kill()
        leader.start(wait=False)
        yield self._cluster.nodes

    def pause_follower(self):
        return self._paused(self._follower())

    def pause_leader(self):
        return self._paused(self._cluster.leader())

    @contextlib.contextmanager
    def stop_leader(self):
        leader = self._cluster.leader()
        leader.stop()
        yield self._besides(leader)
        leader.start(wait=False)

    @contextlib.contextmanager
    def wipe(self):
        node = self._leader_or_follower()
        with self._killed(node) as others:
            node.wipe()
            yield others

    def isolate_follower(self):
        return self._cut_off(self._follower(), "coming_from", "going_to")

    def isolate_leader(self):
        return self._cut_off(self._cluster.leader(), "coming_from", "going_to")

    def cut_one_way(self):
        direction = self._random.choice(["coming_from", "going_to"])
        return self._cut_off(self._leader_or_follower(), direction)

    @contextlib.contextmanager
    def leave_a_bridge(self):
        """The leader and one follower are parted, and the other is in touch with both."""
        leader, parted = self._cluster.leader(), self._follower()
        leader.machine.drop(coming_from=[parted.machine], going_to=[parted.machine])
        yield self._besides(leader, parted)
        leader.machine.drop()

    @contextlib.contextmanager
    def _killed(self, *nodes):
        # All get the signal before any is waited for.
        for node in nodes:
            node.process.kill()
        for node in nodes:
            node.process.wait()
        yield self._besides(*nodes)
        for node in nodes:
            node.start(wait=False)

    @contextlib.contextmanager
    def _paused(self, node):
        node.pause()
        yield self._besides(node)
        node.resume()

    @contextlib.contextmanager
    def _cut_off(self, node, *directions):
        others = self._besides(node)
        node.machine.drop(**dict.fromkeys(directions, tuple(other.machine for other in others)))
        cut = Cut(node.node, since=time.monotonic())
        self._history.cuts.append(cut)
        yield others
        cut.until = time.monotonic()
        node.machine.drop()

    def _follower(self):
        return self._random.choice(self._cluster.followers())

    def _leader_or_follower(self):
        return self._random.choice([self._cluster.leader(), self._follower()])

    def _besides(self, *nodes):
        return [node for node in self._cluster.nodes if node not in nodes]
