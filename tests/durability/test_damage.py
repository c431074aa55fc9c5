"""Damage to the journal is noticed, named and never delivered, and can be salvaged."""

import hashlib

import pytest

from support.client import PERSISTENT, confirming_channel, drain, send

QUEUE = "orders"
BODIES = [hashlib.shake_128(bytes([number])).hexdigest(150).encode() for number in range(40)]
VICTIM = 20


@pytest.fixture
def stopped(broker):
    """A broker that stored the bodies, one confirm at a time, and stopped cleanly."""
    with confirming_channel(broker.url) as channel:
        channel.queue_declare(QUEUE, durable=True)
        send(channel, QUEUE, *BODIES, properties=PERSISTENT)
    broker.stop()
    return broker


def locate(broker, body):
    for path in sorted(broker.journal_dir.iterdir()):
        if path.suffix in {".log", ".pack"} and (offset := path.read_bytes().find(body)) >= 0:
            return path, offset
    raise AssertionError("no journal file holds the message")


def flip_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x04
    path.write_bytes(data)


def truncate(path, offset):
    path.write_bytes(path.read_bytes()[:offset])


def snapshot(broker):
    return {path.name: path.read_bytes() for path in broker.journal_dir.iterdir() if path.is_file()}


def assert_refused_then_salvaged(broker, path):
    complaint = broker.start_and_fail()
    assert path.name in complaint
    assert "waybill check --salvage" in complaint

    check = broker.check()
    assert check.returncode == 1
    assert path.name in check.stdout + check.stderr

    salvage = broker.check("--salvage")
    assert salvage.returncode == 0, salvage
    assert broker.check().returncode == 0


def survivors(broker):
    """What the queue holds after a start. The broker must also store new messages again."""
    with confirming_channel(broker.start().url) as channel:
        channel.queue_declare(QUEUE, durable=True)
        send(channel, QUEUE, b"new", properties=PERSISTENT)
    broker.kill()
    with confirming_channel(broker.start().url) as channel:
        *old, new = (message.body for message in drain(channel, QUEUE))
    assert new == b"new"
    return old


@pytest.mark.parametrize("flags", [[], ["--salvage"]], ids=["check", "salvage"])
def test_sound_journal_passes_the_check_and_keeps_everything(stopped, flags):
    assert stopped.check(*flags).returncode == 0
    assert survivors(stopped) == BODIES


def test_check_without_salvage_changes_nothing(stopped):
    flip_bit(*locate(stopped, BODIES[VICTIM]))
    before = snapshot(stopped)

    assert stopped.check().returncode == 1
    assert snapshot(stopped) == before


@pytest.mark.parametrize("victim", [0, VICTIM, len(BODIES) - 1], ids=["first", "middle", "last"])
def test_flipped_bit_costs_only_its_own_message(stopped, victim):
    path, offset = locate(stopped, BODIES[victim])
    flip_bit(path, offset + 100)

    assert_refused_then_salvaged(stopped, path)
    assert survivors(stopped) == BODIES[:victim] + BODIES[victim + 1 :]


@pytest.mark.parametrize(
    "damage",
    [truncate, lambda path, _: truncate(path, 0), lambda path, _: path.unlink()],
    ids=["truncated", "emptied", "deleted"],
)
def test_shortened_or_missing_file_costs_only_the_messages_that_are_gone(stopped, damage):
    path, offset = locate(stopped, BODIES[VICTIM])
    damage(path, offset + 100)
    remains = b"".join(snapshot(stopped).values())
    undamaged = [body for body in BODIES if body in remains]

    assert_refused_then_salvaged(stopped, path)
    assert survivors(stopped) == undamaged


@pytest.mark.parametrize(
    "damage",
    [flip_bit, truncate, lambda path, _: path.unlink()],
    ids=["flipped-bit", "truncated", "deleted"],
)
def test_damaged_checkpoint_is_rebuilt_from_the_log(stopped, damage):
    path = stopped.journal_dir / "checkpoint"
    damage(path, path.stat().st_size // 2)

    assert_refused_then_salvaged(stopped, path)
    assert survivors(stopped) == BODIES
