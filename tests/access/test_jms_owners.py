"""What one JMS user has made is out of another's reach, even with the same permissions."""

import pytest

from access.people import RefusedError, add_user, guest
from support.bridge.java import JavaError
from support.bridge.jms import xa_factory
from support.bridge.xa import Branches
from support.client import unique


@pytest.fixture(scope="module")
def users(shared_broker):
    """Narrowed a little, since a user who may do everything may also act for others."""
    return [add_user(shared_broker, configure="^queue") for _ in range(2)]


@pytest.fixture
def queue():
    return unique("queue")


def test_prepared_branch_is_not_listed_for_another_user_or_decided_by_one(users, queue):
    (ann, bob), name = users, unique("branch")
    with ann.jms(factory=xa_factory) as client:
        Branches(client).prepare_send(name, queue)

    with bob.jms(factory=xa_factory) as client:
        branches = Branches(client)
        assert name not in branches.recover()
        for decide in (branches.commit, branches.roll_back):
            with pytest.raises(JavaError, match=r"XAException.*another user"):
                decide(name)

    with ann.jms(factory=xa_factory) as client:
        branches = Branches(client)
        assert name in branches.recover()
        branches.commit(name)
    with ann.jms() as client:
        client.listen(f"queue://{queue}")
        assert client.receive().body == name


def test_user_who_may_do_everything_recovers_any_branch(users, queue):
    ann, name = users[0], unique("branch")
    with ann.jms(factory=xa_factory) as client:
        Branches(client).prepare_send(name, queue)

    with guest(ann.broker).jms(factory=xa_factory) as client:
        branches = Branches(client)
        assert name in branches.recover()
        branches.roll_back(name)
        assert name not in branches.recover()


def subscribe(client, topic):
    return client.session.createDurableSubscriber(client.session.createTopic(topic), "prices")


@pytest.mark.parametrize(
    "attempt",
    [
        subscribe,
        lambda client, _: subscribe(client, "another.topic"),
        lambda client, _: client.session.unsubscribe("prices"),
    ],
    ids=["resume", "replace", "remove"],
)
def test_durable_subscription_is_kept_from_another_user_with_its_client_id(users, attempt):
    (ann, bob), topic, client_id = users, unique("topic"), unique("till")
    with ann.jms(clientID=client_id) as client:
        subscribe(client, topic).close()
        client.send(f"topic://{topic}", "kept")

    with (
        pytest.raises(RefusedError, match="durable subscription"),
        bob.jms(clientID=client_id) as client,
    ):
        attempt(client, topic)

    with ann.jms(clientID=client_id) as client:
        subscribe(client, topic).setMessageListener(client.inbox)
        assert client.receive().body == "kept"


def test_temporary_queue_cannot_be_read_by_its_real_name(users):
    ann, bob = users
    with ann.jms() as owner, bob.jms() as other:
        name = owner.session.createTemporaryQueue().getQueueName()

        with pytest.raises(JavaError, match="exclusive"):
            other.listen(f"queue://amq.jms-reply.{name}")


def test_wildcard_takes_only_from_the_queues_that_its_user_may_read(shared_broker):
    root = unique("root")
    user = add_user(shared_broker, read=rf"^{root}\.open")
    with guest(shared_broker).jms() as sender, user.jms() as client:
        for name in ["closed-before", "open-before"]:
            sender.send(f"queue://{root}.{name}", name)
        client.listen(f"queue://{root}.*")
        for name in ["closed-after", "open-after"]:
            sender.send(f"queue://{root}.{name}", name)

        assert [client.receive().body for _ in range(2)] == ["open-before", "open-after"]
