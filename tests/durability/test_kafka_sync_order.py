"""Kafka's clients are shown no record and no offset that a power cut could take back."""

import sys

import pytest

from support import strace
from support.features import HOUR
from support.kafka_wire import (
    Wire,
    batch,
    checked,
    fetch_fields,
    offsets_field,
    produce_fields,
    records_in,
)
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="strace needs Linux")

ROUNDS = 10
RECORDS, OFFSETS = 1, 2


def test_fetch_of_a_record_or_of_an_offset_follows_its_sync(new_broker, tmp_path):
    log = tmp_path / "strace.log"
    broker = new_broker().start(wrapper=strace.command(log, "delay_enter=10ms"))
    with Wire(broker) as wire, Wire(broker) as reader:
        topic = wire.new_topic()
        for number in range(ROUNDS):
            record, note = (strace.marked_body(kind, number) for kind in (RECORDS, OFFSETS))
            reader.send("Fetch", **fetch_fields(topic, number, max_wait_ms=HOUR, min_bytes=1))
            wire.send("Produce", **produce_fields(topic, batch(record), acks=0))
            assert records_in(reader.read().responses[0].partitions[0])[0].value == record

            offsets = offsets_field(topic, number, note.decode())
            wire.send("OffsetCommit", group_id="group", topics=offsets)
            wait_until(
                lambda number=number: reader.committed("group", topic).committed_offset == number,
                "the offset is shown",
            )
            checked(wire.read().topics[0].partitions[0])
    broker.stop()

    calls = strace.calls_of(broker, log)
    shown = strace.delivery_times(calls)
    assert len(shown) == 2 * ROUNDS
    assert strace.too_early(shown, strace.durable_times(calls)) == []
