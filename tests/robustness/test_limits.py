"""Past a limit, the client is told the number and the setting's name."""

import contextlib
import re

import pytest
from pika.spec import Basic, Channel, Connection, Exchange, Queue, Tx

from support import MIB, wire
from support.client import channel_error, confirming_channel
from support.features import declare_with, store
from support.raw import RawClient
from support.waiting import wait_until

LIMIT = 17


@pytest.fixture
def limited(new_broker):
    """Starts a broker with these settings, and returns its URL."""
    return lambda **settings: new_broker(**settings).start().url


def assert_names(close, setting, limit=LIMIT):
    assert isinstance(close, Channel.Close | Connection.Close), close
    assert setting in close.reply_text
    assert re.search(rf"\b{limit}\b", close.reply_text), close


def count_until_refused(client, request):
    for accepted in range(LIMIT + 1):
        request(client, accepted)
        if isinstance(reply := client.read_method(), Channel.Close | Connection.Close):
            return accepted, reply
    raise AssertionError(f"more than {LIMIT} were accepted")


def open_channel(client, number):
    client.send(Channel.Open(), channel=number + 2)


def declare_queue(client, number):
    client.send(Queue.Declare(queue=f"queue-{number}"))


def declare_exchange(client, number):
    client.send(Exchange.Declare(exchange=f"exchange-{number}"))


def bind(client, number):
    client.send(Queue.Bind(queue="first", exchange="amq.direct", routing_key=f"key-{number}"))


def consume(client, _number):
    client.send(Basic.Consume(queue="first"))


@pytest.mark.parametrize(
    ("setting", "request_one", "already_used"),
    [
        ("max_channels_per_connection", open_channel, 1),
        ("max_channels_per_user", open_channel, 1),
        ("max_queues_per_user", declare_queue, 1),
        ("max_consumers_per_user", consume, 0),
        ("max_bindings", bind, 0),
    ],
)
def test_count_is_limited(limited, setting, request_one, already_used):
    with RawClient(limited(**{setting: LIMIT})) as client:
        client.log_in().declare("first")
        accepted, close = count_until_refused(client, request_one)

    assert accepted + already_used == LIMIT
    assert_names(close, setting)


def test_exchanges_are_limited(limited):
    with RawClient(limited(max_exchanges=LIMIT)) as client:
        accepted, close = count_until_refused(client.log_in(), declare_exchange)

    assert accepted > 0
    assert_names(close, "max_exchanges")


def test_what_definitions_weigh_is_limited_until_they_are_deleted(limited):
    def bind_heavily(client, number):
        client.send(Queue.Bind(0, "first", "amq.topic", f"{number}" + "." * 250))

    with RawClient(limited(max_topology_bytes=200_000)) as client:
        client.log_in().declare("first")
        accepted, close = count_until_refused(client, bind_heavily)
        assert_names(close, "max_topology_bytes", 200_000)

        client.send(Channel.CloseOk())
        client.call(Channel.Open(), Channel.OpenOk)
        client.call(Queue.Delete(queue="first"), Queue.DeleteOk)
        client.declare("first")
        assert count_until_refused(client, bind_heavily)[0] == accepted > 0


def test_deleting_a_queue_makes_room_for_another(limited):
    with RawClient(limited(max_queues_per_user=1)) as client:
        client.log_in().declare("first")
        client.call(Queue.Delete(queue="first"), Queue.DeleteOk)

        assert client.declare("second").queue == "second"


def test_connections_are_limited_until_one_leaves(limited):
    def answer_to_a_newcomer():
        with RawClient(url) as newcomer:
            newcomer.authenticate()
            if isinstance(reply := newcomer.read_method(), Connection.Tune):
                newcomer.send(Connection.TuneOk(reply.channel_max, reply.frame_max), channel=0)
                newcomer.send(Connection.Open(), channel=0)
                reply = newcomer.read_method()
            return reply

    url = limited(max_connections_per_user=LIMIT)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(RawClient(url)).log_in() for _ in range(LIMIT)]
        assert_names(answer_to_a_newcomer(), "max_connections_per_user")

        clients[0].hang_up()
        wait_until(lambda: answer_to_a_newcomer() == Connection.OpenOk(), "there is room again")


def test_oversized_message_closes_only_its_channel(limited):
    limit = 300_001
    with RawClient(limited(max_message_bytes=limit)) as client:
        client.log_in().declare("orders")
        client.publish("orders", bytes(limit), bytes(limit + 1))
        close = client.expect(Channel.Close)
        assert close.reply_code == 406
        assert_names(close, "max_message_bytes", limit)

        client.send(Channel.CloseOk())
        client.call(Channel.Open(), Channel.OpenOk)
        assert client.declare("orders").message_count == 1


def test_nesting_is_limited(limited):
    with RawClient(limited(max_nesting_depth=LIMIT)) as client:
        client.log_in().select_confirms()
        client.publish("key", b"", properties=wire.headers_property(wire.nested_tables(LIMIT)))
        client.expect(Basic.Ack)
        client.publish("key", b"", properties=wire.headers_property(wire.nested_tables(LIMIT + 2)))

        assert_names(client.read_method(), "max_nesting_depth")


def test_frame_before_login_is_limited(limited):
    limit = 9001
    with RawClient(limited(max_login_frame_bytes=limit)) as client:
        client.greet()
        client.write(wire.start_ok_frame(wire.table({b"padding": b"S" + wire.sized(bytes(limit))})))

        assert_names(client.read_method(), "max_login_frame_bytes", limit)


def test_connections_leave_the_journal_the_file_handles_that_it_needs(new_broker):
    broker = new_broker().start(wrapper=["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"])
    with RawClient(broker.url) as client, contextlib.ExitStack() as crowd:
        client.log_in().declare("orders")
        client.select_confirms()
        for _ in range(300):
            crowd.enter_context(RawClient(broker.url))
        wait_until(lambda: "open-file limit" in broker.stderr, "the limit is reached")

        # Large enough to need new logs, and to be read back from them.
        client.publish("orders", bytes(5 * MIB), properties=wire.PERSISTENT_PROPERTIES)
        client.expect(Basic.Ack)
        client.call(Basic.Get(queue="orders"), Basic.GetOk)
        assert len(client.read_content().body) == 5 * MIB

    with RawClient(broker.url) as newcomer:
        assert newcomer.log_in().declare("orders").queue == "orders"


def transactional_client(url):
    client = RawClient(url).log_in()
    client.declare("orders")
    client.call(Tx.Select(), Tx.SelectOk)
    return client


def assert_commit_is_refused(client, setting, limit=LIMIT):
    close = client.call(Tx.Commit(), Channel.Close)
    assert close.reply_code == 406
    assert_names(close, setting, limit)
    client.send(Channel.CloseOk())
    client.call(Channel.Open(), Channel.OpenOk)


@pytest.mark.parametrize(
    "properties", [wire.NO_PROPERTIES, wire.PERSISTENT_PROPERTIES], ids=["transient", "persistent"]
)
def test_bytes_of_each_transaction_are_limited(limited, properties):
    limit = 1_000_001
    with transactional_client(limited(max_transaction_bytes=limit)) as client:
        for end, answer in [(Tx.Rollback, Tx.RollbackOk), (Tx.Commit, Tx.CommitOk)]:
            client.publish("orders", *[bytes(300_000)] * 3, properties=properties)
            client.call(end(), answer)
        client.publish("orders", *[bytes(300_000)] * 4, properties=properties)

        assert_commit_is_refused(client, "max_transaction_bytes", limit)
        assert client.declare("orders").message_count == 3


def test_transaction_is_limited_to_256_mib_by_default(limited):
    with transactional_client(limited()) as client:
        for _ in range(257):
            client.publish("orders", bytes(MIB))

        assert_commit_is_refused(client, "max_transaction_bytes", 256 * MIB)


def test_sends_of_each_transaction_are_limited(limited):
    with transactional_client(limited(max_transaction_entries=LIMIT)) as client:
        for end, answer in [(Tx.Rollback, Tx.RollbackOk), (Tx.Commit, Tx.CommitOk)]:
            client.publish("orders", *[b""] * LIMIT)
            client.call(end(), answer)
        client.publish("orders", *[b""] * (LIMIT + 1))

        assert_commit_is_refused(client, "max_transaction_entries")
        assert client.declare("orders").message_count == LIMIT


def test_send_counts_once_for_each_of_its_queues(limited):
    with transactional_client(limited(max_transaction_entries=LIMIT)) as client:
        for queue in ("orders", "copies"):
            client.declare(queue)
            client.call(Queue.Bind(queue=queue, exchange="amq.fanout"), Queue.BindOk)
        client.publish("", *[b""] * (LIMIT // 2 + 1), exchange="amq.fanout")

        assert_commit_is_refused(client, "max_transaction_entries")
        assert client.declare("orders").message_count == 0


def test_transaction_is_limited_to_a_million_entries_by_default(limited):
    with transactional_client(limited()) as client:
        for number in range(100):
            queue = client.call(Queue.Declare(queue=f"queue-{number}"), Queue.DeclareOk).queue
            client.call(Queue.Bind(queue=queue, exchange="amq.fanout"), Queue.BindOk)
        client.publish("", *[b""] * 10_000, exchange="amq.fanout")
        client.call(Tx.Commit(), Tx.CommitOk)
        client.publish("", *[b""] * 10_001, exchange="amq.fanout")

        assert_commit_is_refused(client, "max_transaction_entries", 1_000_000)


def test_settlements_count_together_with_sends(limited):
    with transactional_client(limited(max_transaction_entries=LIMIT)) as client:
        client.publish("orders", *[b""] * LIMIT)
        client.call(Tx.Commit(), Tx.CommitOk)
        client.consume("orders")
        tags = [client.read_delivery()[0].delivery_tag for _ in range(LIMIT)]
        client.publish("orders", b"one too many")
        client.send(Basic.Ack(tags[-1], multiple=True))

        assert_commit_is_refused(client, "max_transaction_entries")
        assert client.declare("orders").message_count == LIMIT


def test_duplicate_ids_of_all_queues_are_limited_until_one_is_deleted(limited):
    url = limited(max_duplicate_ids=LIMIT)
    with confirming_channel(url) as channel:
        for number in range(LIMIT):
            queue = declare_with(channel, f"queue-{number % 2}").queue
            store(channel, queue, "first", "repeat", dedup=number)
        with channel_error(406, "max_duplicate_ids", str(LIMIT)):
            store(channel, "queue-0", "one too many", dedup="new")

    with confirming_channel(url) as channel:
        channel.queue_delete("queue-1")
        store(channel, "queue-0", "fits", dedup="new")
