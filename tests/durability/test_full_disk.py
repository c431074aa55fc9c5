"""A full disk refuses publishes and takes acknowledgements, and the broker resumes by itself."""

import subprocess

import pytest
from pika.spec import Basic, Channel, Connection

from support import KIB, MIB, wire
from support.raw import RawClient

DISK_BYTES = 256 * MIB
BODY_BYTES = 100 * KIB
QUEUE = "backlog"


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "disk"
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", path]
    result = subprocess.run(mount, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        pytest.skip(f"mounting a tmpfs is not allowed here: {result.stderr.strip()}")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture
def broker(disk, new_broker):
    return new_broker(data_dir=disk / "data").start()


def body(number):
    return number.to_bytes(8) * (BODY_BYTES // 8)


def fill_with_a_foreign_file(disk):
    path = disk / "foreign"
    with pytest.raises(OSError, match="No space left"):
        path.write_bytes(bytes(DISK_BYTES))
    return path


class Client:
    """Publishes and consumes on one connection, and notes whether it is blocked."""

    def __init__(self, raw):
        self.raw = raw
        self.blocked = False
        self.confirmed = []
        self._sent_count = 0
        raw.declare(QUEUE)
        raw.select_confirms()

    def publish(self, properties=wire.PERSISTENT_PROPERTIES):
        """Returns whether the message was confirmed."""
        self._sent_count += 1
        self.raw.publish(QUEUE, body(self._sent_count), properties=properties)
        answer = self._expect(Basic.Ack | Basic.Nack)
        assert answer.delivery_tag == self._sent_count
        if isinstance(answer, Basic.Ack):
            self.confirmed.append(self._sent_count)
        return isinstance(answer, Basic.Ack)

    def publish_until_refused(self):
        assert not all(self.publish() for _ in range(DISK_BYTES // BODY_BYTES))

    def acknowledge_oldest(self, count):
        for number in self.confirmed[:count]:
            self.raw.send(Basic.Get(queue=QUEUE))
            tag = self._expect(Basic.GetOk).delivery_tag
            assert self.raw.read_content().body == body(number)
            self.raw.send(Basic.Ack(tag))
        del self.confirmed[:count]

    def close_channel(self):
        self.raw.send(Channel.Close(200, "done", 0, 0))
        self._expect(Channel.CloseOk)

    def await_unblocked(self):
        if self.blocked:
            self.raw.expect(Connection.Unblocked)
            self.blocked = False

    def _expect(self, method_type):
        while isinstance(
            method := self.raw.read_method(), Connection.Blocked | Connection.Unblocked
        ):
            self.blocked = isinstance(method, Connection.Blocked)
        assert isinstance(method, method_type), method
        return method


@pytest.fixture
def client(broker, raw):
    return Client(raw)


def stored_numbers(broker):
    with RawClient(broker.url) as reader:
        count = reader.log_in().declare(QUEUE).message_count
        reader.consume(QUEUE)
        return [int.from_bytes(reader.read_delivery()[1][:8]) for _ in range(count)]


def test_disk_filled_by_messages_is_freed_by_acknowledging_them(broker, client):
    for _ in range(2):
        client.publish_until_refused()
        assert client.blocked
        assert len(client.confirmed) * BODY_BYTES > DISK_BYTES // 4

        client.acknowledge_oldest(len(client.confirmed))
        client.await_unblocked()
        assert client.publish()

    client.close_channel()
    broker.kill()
    assert stored_numbers(broker.start()) == client.confirmed


def test_disk_filled_by_a_foreign_file_is_used_again_once_that_is_removed(disk, broker, client):
    assert all(client.publish() for _ in range(20))
    foreign = fill_with_a_foreign_file(disk)
    client.publish_until_refused()
    assert client.blocked
    client.acknowledge_oldest(10)

    foreign.unlink()
    client.await_unblocked()
    assert client.publish()

    client.close_channel()
    broker.kill()
    assert stored_numbers(broker.start()) == client.confirmed


def test_acknowledgements_become_durable_while_the_disk_has_no_free_byte(disk, broker, client):
    assert all(client.publish() for _ in range(20))
    foreign = fill_with_a_foreign_file(disk)
    client.publish_until_refused()
    client.acknowledge_oldest(10)
    client.close_channel()

    broker.kill()
    foreign.unlink()
    assert stored_numbers(broker.start()) == client.confirmed


def test_broker_restarts_on_a_disk_that_its_messages_filled(broker, client):
    client.publish_until_refused()
    broker.kill()

    assert stored_numbers(broker.start()) == client.confirmed


def test_publisher_without_confirms_has_its_channel_closed_with_311(disk, broker, client):
    fill_with_a_foreign_file(disk)
    client.publish_until_refused()

    with RawClient(broker.url) as careless:
        careless.log_in().publish(QUEUE, body(0), properties=wire.PERSISTENT_PROPERTIES)
        careless.expect(Connection.Blocked)
        assert careless.expect(Channel.Close).reply_code == 311


def test_transient_messages_are_refused_while_no_file_can_be_made_for_them(disk, broker, client):
    subprocess.run(["mount", "-o", "remount,nr_inodes=20", disk], check=True)
    assert not all(client.publish(wire.NO_PROPERTIES) for _ in range(150 * MIB // BODY_BYTES))

    subprocess.run(["mount", "-o", "remount,nr_inodes=10000", disk], check=True)
    client.await_unblocked()
    assert client.publish(wire.NO_PROPERTIES)
    assert stored_numbers(broker) == client.confirmed
