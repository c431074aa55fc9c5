"""MQSUB, and putting to topics."""

import pytest

from support.client import bound_queue, drain, texts, unique
from support.mqi.calls import MQ, fails

CREATE = MQ.SO_CREATE | MQ.SO_MANAGED
DURABLE = CREATE | MQ.SO_DURABLE


@pytest.fixture
def name():
    return unique("test")


def publish(mq, *topics):
    for topic in topics:
        mq.open_topic(topic).put(topic.partition("/")[2])


def test_wildcards_and_selectors_choose_publications(mq, name):
    queues = [mq.subscribe(CREATE, f"{name}/{end}")[0] for end in ["a.b", "+", "#"]]
    picky, _ = mq.subscribe(CREATE, f"{name}/#", SelectionString="JMSPriority > 0")
    publish(mq, f"{name}/a.b", f"{name}/a/b")

    assert [queue.texts() for queue in queues] == [["a.b"], ["a.b"], ["a.b", "a/b"]]
    assert picky.texts() == []


def test_topics_are_those_of_the_other_protocols(mq, channel, name):
    theirs = bound_queue(channel, "amq.topic", f"{name}.out")
    ours, _ = mq.subscribe(CREATE, f"{name}/in")
    publish(mq, f"{name}/out")
    channel.basic_publish("amq.topic", f"{name}.in", b"in")

    assert (texts(drain(channel, theirs)), ours.texts()) == (["out"], ["in"])


def test_publishing_and_getting_take_part_in_a_unit_of_work(mq, name):
    (queue, _), topic = mq.subscribe(CREATE, name), mq.open_topic(name)
    topic.put("news", MQ.PMO_SYNCPOINT)
    assert queue.texts() == []
    mq.commit()

    queue.get(MQ.GMO_SYNCPOINT)
    mq.back_out()
    assert queue.get().md.BackoutCount == 1


def test_a_publication_that_does_not_fit_is_got_by_its_ids(mq, name):
    queue, _ = mq.subscribe(CREATE, name)
    mq.open_topic(name).put_each("too long", "next", CorrelId=b"id")

    ids = {}
    for room in [0, 3]:
        md = queue.get(room=room, warning=MQ.RC_TRUNCATED_MSG_FAILED, **ids).md
        ids = {"MsgId": md.MsgId, "CorrelId": md.CorrelId}
    assert queue.get(**ids).text == "too long"
    with fails(MQ.RC_MATCH_OPTIONS_ERROR):
        queue.get(**ids)
    assert queue.texts() == ["next"]


def test_a_subscription_that_is_not_durable_ends_with_its_handle(mq, name):
    queue, subscription = mq.subscribe(CREATE, name)
    with fails(MQ.RC_OPTION_NOT_VALID_FOR_TYPE):
        subscription.close(MQ.CO_KEEP_SUB)
    subscription.close()

    with fails(MQ.RC_Q_DELETED):
        queue.get()
    queue.close()


@pytest.mark.parametrize("order", [[0, 1], [1, 0], []], ids=["queue first", "queue last", "open"])
def test_a_durable_subscription_collects_while_nobody_has_it(mq, connect, name, order):
    first = connect()
    handles = first.subscribe(DURABLE, f"{name}/+", SubName=name)
    with fails(MQ.RC_SUBSCRIPTION_IN_USE):
        mq.subscribe(MQ.SO_RESUME, SubName=name)
    for index in order:
        handles[index].close()
    if not order:
        first.disconnect()
    publish(mq, f"{name}/meanwhile")

    with fails(MQ.RC_SUB_ALREADY_EXISTS):
        mq.subscribe(DURABLE, "other", SubName=name)
    queue, _ = mq.subscribe(DURABLE | MQ.SO_RESUME, SubName=name, ResObjectString=" " * 99)
    assert (queue.texts(), queue.descriptor.ResObjectString) == (["meanwhile"], f"{name}/+")


@pytest.mark.parametrize("closes_queue", [False, True])
def test_a_durable_subscription_is_removed(mq, name, closes_queue):
    queue, subscription = mq.subscribe(DURABLE, name, SubName=name)
    if closes_queue:
        queue.close()
    subscription.close(MQ.CO_REMOVE_SUB)

    with fails(MQ.RC_NO_SUBSCRIPTION):
        mq.subscribe(MQ.SO_RESUME, SubName=name)


@pytest.mark.parametrize(
    ("options", "topic", "sd", "reason", "words"),
    [
        (MQ.SO_CREATE, "t", {}, MQ.RC_OPTIONS_ERROR, "MQSO_MANAGED"),
        (CREATE | MQ.SO_ALTER, "t", {}, MQ.RC_OPTIONS_ERROR, "MQSO_ALTER"),
        (DURABLE, "t", {}, MQ.RC_SUB_NAME_ERROR, ""),
        (CREATE, "", {}, MQ.RC_TOPIC_STRING_ERROR, ""),
        (CREATE, "a/*", {}, MQ.RC_TOPIC_STRING_ERROR, "wildcard"),
        (CREATE, "t" * 600, {}, MQ.RC_TOPIC_STRING_ERROR, "512"),
        (CREATE, "t" * 20_000, {}, MQ.RC_OBJECT_STRING_ERROR, "10240"),
        (CREATE, "t", {"ObjectName": "PRICES"}, MQ.RC_UNKNOWN_OBJECT_NAME, "PRICES"),
        (CREATE, "t", {"SubExpiry": 10}, MQ.RC_EXPIRY_ERROR, ""),
        (CREATE, "t", {"SelectionString": "a ="}, MQ.RC_SELECTOR_SYNTAX_ERROR, ""),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_subscribed_to(mq, options, topic, sd, reason, words):
    with fails(reason, words):
        mq.subscribe(options, topic, **sd)
