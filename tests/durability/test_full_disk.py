"""A full disk refuses publishes and takes acknowledgements, and the broker resumes by itself."""

import contextlib
import itertools
import subprocess
import time

import pytest
from pika.exceptions import NackError
from pika.spec import Basic, Channel, Connection

from support import KIB, MIB, wire, xmpp
from support.client import (
    Consumer,
    channel_error,
    connect,
    declare_queue,
    drain,
    get,
    texts,
    waiting_count,
)
from support.features import (
    await_status,
    collect,
    publish,
    queue_and_dead_letters,
    status,
    store,
    transactional,
)
from support.kafka_wire import OK, Wire, error_of
from support.raw import RawClient
from support.waiting import wait_until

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


@pytest.fixture
def fill(disk, client):
    """Fills the disk, and returns a function that frees it."""

    def fill():
        foreign = fill_with_a_foreign_file(disk)
        client.publish_until_refused()

        def free():
            foreign.unlink()
            client.await_unblocked()

        return free

    return fill


def after_a_crash(broker):
    broker.kill()
    return connect(broker.start().url).channel()


def test_commit_fails_as_a_whole_with_311(broker, connection, channel, queue, fill):
    target = declare_queue(channel)
    store(channel, queue, "job")
    tx = transactional(connection)
    tx.basic_ack(get(tx, queue).tag)
    store(tx, target, "persistent", dedup="1")
    publish(tx, target, "transient")
    waiting_count(tx, target)
    free = fill()
    with channel_error(311):
        tx.tx_commit()
    await_status(channel, queue, ready=1)
    assert drain(channel, target) == []

    free()
    store(channel, target, "retried", dedup="1")
    channel = after_a_crash(broker)
    assert [texts(drain(channel, each)) for each in (queue, target)] == [["job"], ["retried"]]


def test_commit_of_acknowledgements_alone_succeeds(broker, connection, channel, queue, fill):
    store(channel, queue, "done", "kept")
    free = fill()
    tx = transactional(connection)
    tx.basic_ack(get(tx, queue).tag)
    tx.tx_commit()

    free()
    assert texts(drain(after_a_crash(broker), queue)) == ["kept"]


def test_transaction_larger_than_the_disk_fails_and_leaves_its_space(
    connection, channel, queue, disk
):
    (disk / "foreign").write_bytes(bytes(128 * MIB))
    tx = transactional(connection)

    def commit(mebibytes):
        store(tx, queue, *[bytes(MIB)] * mebibytes)
        tx.tx_commit()

    with channel_error(311):
        commit(140)
    assert waiting_count(channel, queue) == 0

    def is_taken():
        with contextlib.suppress(NackError):
            store(channel, queue, bytes(MIB))
            return True

    wait_until(is_taken, "there is room again")


@pytest.mark.parametrize("crash", [False, True], ids=["freed", "killed"])
def test_dead_letters_are_not_lost(broker, channel, fill, crash):
    queue, dead = queue_and_dead_letters(channel)
    bodies = [body(number) for number in range(150)]
    store(channel, queue, *bodies)
    free = fill()
    worker = channel.connection.channel()
    worker.basic_nack(Consumer(worker, queue).take(150)[-1].tag, multiple=True, requeue=False)
    status(worker, queue)

    free()
    if crash:
        channel = after_a_crash(broker)
        for message in iter(lambda: get(channel, queue), None):
            channel.basic_reject(message.tag, requeue=False)
    assert sorted(each.body for each in collect(channel, dead, 150)) == bodies
    await_status(channel, queue, dead_lettered=150, waiting=0)


def test_messages_that_fall_due_or_expire_are_not_lost(broker, channel, fill):
    queue, dead = queue_and_dead_letters(channel)
    bodies = [body(number) for number in range(50)]
    store(channel, queue, *bodies, delay=1500)
    store(channel, queue, *bodies, ttl=1500)
    last_due = time.monotonic() + 1.5
    free = fill()
    wait_until(lambda: time.monotonic() > last_due and status(channel, queue), "all are due")

    free()
    await_status(channel, queue, ready=50, waiting=50, dead_lettered=50)
    channel = after_a_crash(broker)
    for each in (queue, dead):
        assert [message.body for message in collect(channel, each, 50)] == bodies


def test_kafka_producer_goes_on_where_it_was_refused_once_there_is_room(broker, disk):
    with Wire(broker) as wire:
        topic, writer, bodies = wire.new_topic(), wire.new_writer(), []

        def offer():
            value = b"%d" % len(bodies) + bytes(10 * KIB)
            error = error_of(wire.produce(topic, value, writer=writer, sequence=len(bodies)))
            assert error in (OK, "KAFKA_STORAGE_ERROR")
            bodies.extend([value] if error == OK else [])
            return error == OK

        assert offer()
        foreign = fill_with_a_foreign_file(disk)
        wait_until(lambda: not offer(), "a record is refused")
        assert wire.values(topic) == bodies

        foreign.unlink()

        wait_until(offer, "it is taken")
        assert wire.values(topic) == bodies


@pytest.mark.parametrize("resume", ["false", "true"])
def test_xmpp_message_has_its_error_before_its_acknowledgement(broker, fill, resume):
    addresses = {"amq.xmpp.guest": f"guest@{xmpp.DOMAIN}", "jobs": f"jobs@queue.{xmpp.DOMAIN}"}
    with xmpp.session(broker).enable(f"resume='{resume}'") as sender:

        def offer(to, text):
            """Returns the errors that have come before the acknowledgement."""
            body = f"<body>{text:{BODY_BYTES}}</body>"
            sender.send(f"<message to='{to}'>{body}</message><r xmlns='{xmpp.MANAGEMENT}'/>")
            errors = itertools.takewhile(
                lambda it: xmpp.name_of(it) != "a", iter(sender.read, None)
            )
            return [xmpp.condition_of(error) for error in errors]

        assert [offer(to, "before") for to in addresses.values()] == [[], []]
        free = fill()
        assert [offer(to, "refused") for to in addresses.values()] == [["resource-constraint"]] * 2
        free()
        assert [offer(to, "after") for to in addresses.values()] == [[], []]

    channel = after_a_crash(broker)
    for queue in addresses:
        assert [text.strip() for text in texts(drain(channel, queue))] == ["before", "after"]
