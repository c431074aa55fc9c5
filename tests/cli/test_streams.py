"""Streams and groups, from the command line."""

from support.kafka_wire import Wire, checked


def words(output):
    return [line.split() for line in output.splitlines()]


def test_streams_and_groups_are_listed_and_shown(broker, waybill):
    assert waybill("streams") + waybill("groups") == "There are no streams.\nThere are no groups.\n"
    waybill("queues", "create", "log", "-a", "x-queue-type=stream", "-a", "x-partitions=2")
    with Wire(broker) as kafka:
        kafka.append("log", b"a", b"b", b"c")
        checked(kafka.commit_offset("audit", "log", 3))
        checked(kafka.commit_offset("billing\x1b[2J", "log", 1))

    assert words(waybill("streams"))[1][:3] == ["log", "2", "3"]
    assert ["audit", "Empty", "0", "0"] in words(waybill("streams", "log"))
    assert waybill("streams", "log", "--csv").splitlines()[2] == "1,0,0,0,0,"
    assert [group["lag"] for group in waybill.json("groups")] == [2, 0]
    shown = waybill("groups", "billing\x1b[2J")
    assert (words(shown)[-1], "\x1b" in shown) == (["log", "0", "0", "1", "3", "2"], False)
    assert "nobody" in waybill.fails(5, "groups", "nobody")


def test_a_stream_is_browsed_from_an_offset(waybill):
    waybill("queues", "create", "log", "-a", "x-queue-type=stream")
    for body in ("one", "two"):
        waybill("send", "log", body)

    head, row = words(waybill("browse", "log", "--partition", 0, "--from", 1))

    assert (head[:2], row[:2], row[-1]) == (["PARTITION", "OFFSET"], ["0", "1"], "two")
