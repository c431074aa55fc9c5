"""Members share a group's partitions, and its offsets are durable."""

import pytest
from confluent_kafka import TopicPartition

from kafka_protocol.samples import join_fields
from support.kafka_wire import OK, checked, error_of
from support.waiting import wait_until

REBALANCING = "REBALANCE_IN_PROGRESS"
UNKNOWN = "UNKNOWN_MEMBER_ID"
PARTITIONS = 4
# The last version of JoinGroup in which a new member need not come back with an id.
UNINVITED = 3


class Member:
    """Speaks to the coordinator on a connection of its own."""

    def __init__(self, wire, group, **fields):
        self.wire = wire
        self.fields = join_fields(group, **fields)
        instance = fields.get("group_instance_id")
        self.claim = {"group_id": group, "member_id": "", "group_instance_id": instance}

    @property
    def id(self):
        return self.claim["member_id"]

    def ask_to_join(self):
        if not self.id and not self.claim["group_instance_id"]:
            self.claim["member_id"] = self.wire.invitation(**self.fields)["member_id"]
        self.wire.send("JoinGroup", member_id=self.id, **self.fields)
        return self

    def joined(self):
        answer = checked(self.wire.read())
        self.claim |= {"member_id": answer.member_id, "generation_id": answer.generation_id}
        return answer

    def sync(self, shares=()):
        assignments = [{"member_id": it.id, "assignment": share} for it, share in shares]
        return checked(
            self.wire.call("SyncGroup", assignments=assignments, **self.claim)
        ).assignment

    def heartbeat(self):
        return error_of(self.wire.call("Heartbeat", **self.claim))

    def await_rebalance(self):
        wait_until(lambda: self.heartbeat() == REBALANCING, "a rebalance begins")

    def commit(self, topic):
        claim = dict(self.claim)
        claim["generation_id_or_member_epoch"] = claim.pop("generation_id")
        return error_of(self.wire.commit_offset(claim.pop("group_id"), topic, 1, **claim))


@pytest.fixture
def new_member(new_wire, group):
    return lambda **fields: Member(new_wire(), group, **fields)


def settle(first, second=None):
    first.ask_to_join().joined()
    first.sync([(first, b"all")])
    if second:
        second.ask_to_join()
        first.await_rebalance()
        first.ask_to_join().joined()
        second.joined()
        assert first.sync([(first, b"left"), (second, b"right")]) == b"left"
        assert second.sync() == b"right"
    return first, second


def members_in(joined):
    return [member.member_id for member in joined.members]


def description(wire, group):
    return wire.call("DescribeGroups", groups=[group]).groups[0]


def test_member_that_leaves_starts_a_new_generation(wire, group, topic, new_member):
    first, second = settle(new_member(), new_member())
    described = description(wire, group)
    assert described.group_state == "Stable"
    assert {it.member_id: it.member_assignment for it in described.members} == {
        first.id: b"left",
        second.id: b"right",
    }

    checked(wire.call("LeaveGroup", group_id=group, members=[{"member_id": first.id}]).members[0])

    assert (first.heartbeat(), first.commit(topic)) == (UNKNOWN, UNKNOWN)
    assert (second.heartbeat(), second.commit(topic)) == (REBALANCING, OK)
    old_claim = dict(second.claim)
    joined = second.ask_to_join().joined()
    assert (joined.leader, members_in(joined)) == (second.id, [second.id])
    second.sync()
    second.claim = old_claim
    assert second.heartbeat() == second.commit(topic) == "ILLEGAL_GENERATION"


def test_silent_member_is_dropped_when_its_session_ends(new_member):
    lively, silent = settle(new_member(), new_member(session_timeout_ms=1500))

    lively.await_rebalance()

    assert members_in(lively.ask_to_join().joined()) == [lively.id]
    assert silent.heartbeat() == UNKNOWN


def test_member_that_does_not_join_again_in_time_is_dropped(new_member):
    stuck, newcomer = new_member(rebalance_timeout_ms=1000), new_member(rebalance_timeout_ms=1000)
    settle(stuck)

    assert members_in(newcomer.ask_to_join().joined()) == [newcomer.id]
    assert stuck.heartbeat() == UNKNOWN


def test_static_member_comes_back_without_a_rebalance(wire, group, topic, new_member):
    other, old = settle(new_member(), new_member(group_instance_id="host-1"))

    new = new_member(group_instance_id="host-1")

    assert new.ask_to_join().joined().generation_id == old.claim["generation_id"]
    assert (new.sync(), other.heartbeat()) == (b"right", OK)
    assert old.heartbeat() == old.commit(topic) == "FENCED_INSTANCE_ID"
    wire.call("LeaveGroup", group_id=group, members=[{"group_instance_id": "host-1"}])
    assert other.heartbeat() == REBALANCING


def test_join_that_does_not_fit_is_refused(wire, group, new_member):
    member, _ = settle(new_member())
    misfits = [
        ({"protocol_type": "other"}, "INCONSISTENT_GROUP_PROTOCOL"),
        ({"protocols": [{"name": "other"}]}, "INCONSISTENT_GROUP_PROTOCOL"),
        ({"protocols": []}, "INCONSISTENT_GROUP_PROTOCOL"),
        ({"session_timeout_ms": 1}, "INVALID_SESSION_TIMEOUT"),
        ({"member_id": "stranger"}, UNKNOWN),
        ({"group_id": ""}, "INVALID_GROUP_ID"),
    ]

    for fields, error in misfits:
        assert error_of(wire.call("JoinGroup", UNINVITED, **join_fields(group, **fields))) == error
    assert member.heartbeat() == OK


def test_group_in_use_cannot_be_moved_or_deleted_from_outside(wire, group, topic, new_member):
    def delete():
        return error_of(wire.call("DeleteGroups", groups_names=[group]).results[0])

    member, _ = settle(new_member())
    assert member.commit(topic) == OK
    assert (error_of(wire.commit_offset(group, topic, 9)), delete()) == (UNKNOWN, "NON_EMPTY_GROUP")

    wire.call("LeaveGroup", group_id=group, members=[{"member_id": member.id}])

    assert group in [it.group_id for it in wire.call("ListGroups", states_filter=["Empty"]).groups]
    assert [delete(), delete()] == [OK, "GROUP_ID_NOT_FOUND"]
    assert wire.committed(group, topic).committed_offset == -1


def test_members_and_offsets_survive_a_kill(wire, group, topic, new_member, crash):
    member, _ = settle(new_member())
    checked(wire.commit_offset(f"{group}-alone", topic, 5, "größe"))
    assert member.commit(topic) == OK

    member.wire = wire = crash()

    assert (member.heartbeat(), member.sync()) == (OK, b"all")
    assert wire.committed(group, topic).committed_offset == 1
    alone = wire.committed(f"{group}-alone", topic)
    assert (alone.committed_offset, alone.metadata) == (5, "größe")


def test_offset_needs_a_topic_and_goes_with_it(wire, group, topic):
    assert error_of(wire.commit_offset(group, "missing", 1)) == "UNKNOWN_TOPIC_OR_PARTITION"
    assert error_of(wire.commit_offset(group, topic, 1, "x" * 4097)) == "OFFSET_METADATA_TOO_LARGE"
    checked(wire.commit_offset(group, topic, 1))

    wire.call("DeleteTopics", topics=[{"name": topic}])
    checked(wire.create(topic))

    assert wire.committed(group, topic).committed_offset == -1


def await_shares(*consumers):
    def is_shared_evenly():
        for consumer in consumers:
            assert consumer.poll(0.01) is None
        shares = [[it.partition for it in consumer.assignment()] for consumer in consumers]
        is_even = {len(share) for share in shares} == {PARTITIONS // len(consumers)}
        return is_even and len(set().union(*shares)) == PARTITIONS

    wait_until(is_shared_evenly, "each consumer has its share")


@pytest.mark.parametrize(("strategy", "given_up"), [("range", 4), ("cooperative-sticky", 2)])
def test_librdkafka_shares_partitions_and_goes_on_from_offsets(
    wire, group, new_consumer, strategy, given_up
):
    topic, revoked = wire.new_topic(partitions=PARTITIONS), []
    settings = {"group_id": group, "partition_assignment_strategy": strategy}
    first, second = (new_consumer(fetch_wait_max_ms=50, **settings) for _ in range(2))
    first.subscribe([topic], on_revoke=lambda _, partitions: revoked.extend(partitions))
    # librdkafka goes on fetching a partition that it has lost while looking up where to start.
    for partition in range(PARTITIONS):
        wire.append(topic, b"old", partition=partition)
    assert first.values(PARTITIONS) == [b"old"] * PARTITIONS
    first.commit(asynchronous=False)

    second.subscribe([topic])
    await_shares(first, second)
    assert len(revoked) == given_up
    for partition in range(PARTITIONS):
        wire.append(topic, b"%d" % partition, partition=partition)
    assert sorted(first.values(2) + second.values(2)) == [b"0", b"1", b"2", b"3"]

    for consumer in (first, second):
        consumer.commit(asynchronous=False)
    second.close()

    await_shares(first)
    for partition in range(PARTITIONS):
        wire.append(topic, b"new", partition=partition)
    assert first.values(PARTITIONS) == [b"new"] * PARTITIONS


def test_librdkafka_restarts_as_a_static_member_in_the_same_generation(
    wire, group, topic, new_consumer
):
    wire.append(topic, b"first", b"second")
    static = {"group_id": group, "group_instance_id": "host-1"}
    before = new_consumer(**static)
    before.subscribe([topic])
    before.take(1)
    before.commit(offsets=[TopicPartition(topic, 0, 1)], asynchronous=False)
    before.close()
    assert [it.group_instance_id for it in description(wire, group).members] == ["host-1"]

    after = new_consumer(**static)
    after.subscribe([topic])

    assert after.values(1) == [b"second"]
    claim = {"member_id": after.memberid(), "group_instance_id": "host-1", "generation_id": 1}
    assert error_of(wire.call("Heartbeat", group_id=group, **claim)) == OK
