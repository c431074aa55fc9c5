"""Opening, inquiring and closing."""

import pytest

from support import MIB
from support.client import declare_queue, queue_exists, unique
from support.features import dead_letters_to
from support.mqi.calls import ANYTHING, MQ, fails

TEMPORARY, PERMANENT = "SYSTEM.DEFAULT.MODEL.QUEUE", "SYSTEM.DURABLE.MODEL.QUEUE"
EACH_ACCESS = [MQ.OO_INPUT_AS_Q_DEF, MQ.OO_OUTPUT, MQ.OO_BROWSE, MQ.OO_INQUIRE]


@pytest.mark.parametrize("options", EACH_ACCESS)
def test_a_missing_queue_is_not_made(mq, connection, options):
    name = unique("missing")

    with fails(MQ.RC_UNKNOWN_OBJECT_NAME, name):
        mq.open(name, options)
    assert not queue_exists(connection, name)


def test_a_deleted_queue_is_not_made_again(queue, channel, connection):
    channel.queue_delete(queue.name)

    for use in [lambda: queue.put(b""), queue.get, lambda: queue.get(MsgId=b"x"), queue.depth]:
        with fails(MQ.RC_Q_DELETED):
            use()
    queue.close()
    assert not queue_exists(connection, queue.name)


def test_a_handle_does_only_what_it_is_open_for(mq, queue):
    with fails(MQ.RC_NOT_OPEN_FOR_OUTPUT):
        mq.open(queue.name, MQ.OO_BROWSE).put(b"")
    with fails(MQ.RC_NOT_OPEN_FOR_INPUT):
        mq.open(queue.name, MQ.OO_BROWSE).get()
    with fails(MQ.RC_NOT_OPEN_FOR_BROWSE):
        mq.open(queue.name, MQ.OO_INPUT_SHARED).get(MQ.GMO_BROWSE_FIRST)
    with fails(MQ.RC_NOT_OPEN_FOR_INQUIRE):
        mq.open(queue.name, MQ.OO_OUTPUT).depth()
    queue.close()
    with fails(MQ.RC_HOBJ_ERROR):
        queue.close()


@pytest.mark.parametrize(
    ("options", "od", "reason", "words"),
    [
        (0, {}, MQ.RC_OPTIONS_ERROR, ""),
        (MQ.OO_SET | MQ.OO_OUTPUT, {}, MQ.RC_OPTIONS_ERROR, "MQOO_SET"),
        (MQ.OO_INPUT_SHARED | MQ.OO_INPUT_EXCLUSIVE, {}, MQ.RC_OPTIONS_ERROR, "in conflict"),
        (MQ.OO_OUTPUT, {"ObjectQMgrName": "FAR"}, MQ.RC_UNKNOWN_REMOTE_Q_MGR, "FAR"),
        (MQ.OO_OUTPUT, {"RecsPresent": 2}, MQ.RC_RECS_PRESENT_ERROR, ""),
        (MQ.OO_INQUIRE, {"ObjectType": MQ.OT_NAMELIST}, MQ.RC_OBJECT_TYPE_ERROR, ""),
        (MQ.OO_BROWSE, {"ObjectType": MQ.OT_TOPIC}, MQ.RC_OPTION_NOT_VALID_FOR_TYPE, "BROWSE"),
    ],
)
def test_what_cannot_be_opened(mq, queue, options, od, reason, words):
    with fails(reason, words):
        mq.open(queue.name, options, **od)


def test_an_unsupported_put_option_is_named(queue):
    with fails(MQ.RC_OPTIONS_ERROR, "MQPMO_RETAIN"):
        queue.put(b"", MQ.PMO_RETAIN)


def test_exclusive_input_keeps_out_every_other_handle_and_still_matches(mq, connect, channel):
    name = declare_queue(channel)
    exclusive = mq.open(name, MQ.OO_INPUT_EXCLUSIVE | MQ.OO_OUTPUT)
    for id in "ab":
        exclusive.put(id, CorrelId=id)
        assert exclusive.get(CorrelId=id).text == id

    for connection in [mq, connect()]:
        with fails(MQ.RC_OBJECT_IN_USE):
            connection.open(name)
    exclusive.close()
    connect().open(name)
    with fails(MQ.RC_OBJECT_IN_USE):
        mq.open(name, MQ.OO_INPUT_EXCLUSIVE)


def test_a_queue_that_is_not_durable_takes_no_persistent_message(mq, channel):
    queue = mq.open(channel.queue_declare(unique("transient")).method.queue)

    with fails(MQ.RC_PERSISTENT_NOT_ALLOWED):
        queue.put("refused")
    queue.put("taken", Persistence=MQ.PER_NOT_PERSISTENT)
    assert queue.texts() == ["taken"]


@pytest.mark.parametrize("end", ["close", "disconnect"])
def test_a_temporary_queue_is_its_makers_and_goes_with_its_handle(mq, connect, end):
    replies, other = mq.open(TEMPORARY), connect()
    other.put_once(replies.name, "reply")
    with fails(MQ.RC_OBJECT_IN_USE):
        other.open(replies.name, MQ.OO_INPUT_SHARED)
    assert replies.inquire(MQ.IA_DEFINITION_TYPE, MQ.IA_CURRENT_Q_DEPTH) == [3, 1]
    assert replies.texts() == ["reply"]

    replies.close() if end == "close" else mq.disconnect()
    with fails(MQ.RC_UNKNOWN_OBJECT_NAME):
        other.put_once(replies.name, "late")


def test_a_permanent_dynamic_queue_is_named_by_its_pattern_and_stays(mq, connect):
    queue = mq.open(PERMANENT, DynamicQName="APP.*")
    queue.put("kept")
    mq.disconnect()

    assert queue.name.startswith("APP.")
    assert connect().open(queue.name).texts() == ["kept"]
    with fails(MQ.RC_OBJECT_ALREADY_EXISTS):
        connect().open(PERMANENT, DynamicQName=queue.name)


def test_a_permanent_dynamic_queue_is_deleted_with_messages_only_by_a_purge(mq, connection):
    empty, filled = mq.open(PERMANENT), mq.open(PERMANENT)
    filled.put("kept")

    empty.close(MQ.CO_DELETE)
    with fails(MQ.RC_Q_NOT_EMPTY):
        filled.close(MQ.CO_DELETE)
    assert filled.depth() == 1
    filled.close(MQ.CO_DELETE_PURGE)
    assert [queue_exists(connection, it.name) for it in (empty, filled)] == [False, False]


@pytest.mark.parametrize("how", [MQ.CO_DELETE, MQ.CO_DELETE_PURGE])
def test_a_queue_is_not_deleted_under_anothers_unit_of_work(mq, connect, how):
    queue, other = mq.open(PERMANENT), connect()
    queue.put("kept")
    other.open(queue.name).get(MQ.GMO_SYNCPOINT)

    with fails(MQ.RC_Q_NOT_EMPTY):
        queue.close(how)
    other.back_out()
    assert queue.texts() == ["kept"]


def test_what_is_not_for_dynamic_queues_or_only_for_them(mq, queue):
    with fails(MQ.RC_OPTION_NOT_VALID_FOR_TYPE):
        queue.close(MQ.CO_DELETE_PURGE)
    with fails(MQ.RC_Q_TYPE_ERROR):
        mq.put_once(TEMPORARY, b"")
    for model, name in [(TEMPORARY, "FIXED"), (PERMANENT, "A*B"), (PERMANENT, "")]:
        with fails(MQ.RC_DYNAMIC_Q_NAME_ERROR):
            mq.open(model, DynamicQName=name)


def test_the_url_names_further_models(connect, broker, environment):
    environment("MQI_URL", f"{broker.url}?temporary_models=A,B&permanent_models=C")

    kinds = [connect().open(model).inquire(MQ.IA_DEFINITION_TYPE)[0] for model in "BC"]
    assert kinds == [MQ.QDT_TEMPORARY_DYNAMIC, MQ.QDT_PERMANENT_DYNAMIC]


def test_inquiring_about_a_queue(connect, queue):
    queue.put_each("one", "two", "three")
    connect().open(queue.name).get(MQ.GMO_SYNCPOINT)

    selectors = MQ.IA_CURRENT_Q_DEPTH, MQ.CA_Q_NAME, MQ.IA_OPEN_INPUT_COUNT, MQ.IA_MAX_MSG_LENGTH
    assert queue.inquire(*selectors) == [2, 2, 128 * MIB, queue.name]
    assert queue.inquire(*selectors, room=1, warning=MQ.RC_INT_ATTR_COUNT_TOO_SMALL)[0] == 2
    with fails(MQ.RC_SELECTOR_ERROR):
        queue.inquire(MQ.IA_OPEN_OUTPUT_COUNT)


def test_inquiring_about_a_queues_limits(queue, new_queue):
    selectors = MQ.IA_MAX_Q_DEPTH, MQ.IA_BACKOUT_THRESHOLD, MQ.CA_BACKOUT_REQ_Q_NAME
    limited = new_queue(max_length=7, delivery_limit=2, **dead_letters_to(queue.name))

    assert queue.inquire(*selectors) == [999_999_999, 0, "DLQ"]
    assert limited.inquire(*selectors) == [7, 2, queue.name]


def test_a_program_sees_a_message_reach_the_backout_threshold(mq, new_queue):
    queue = new_queue(delivery_limit=2)
    queue.put("poison")
    [threshold] = queue.inquire(MQ.IA_BACKOUT_THRESHOLD)

    for _ in range(threshold):
        queue.get(MQ.GMO_SYNCPOINT)
        mq.back_out()
    assert queue.get().md.BackoutCount == threshold == 2


def test_inquiring_about_the_queue_manager(connect):
    mq = connect("QM1")
    manager = mq.open("", MQ.OO_INQUIRE, ObjectType=MQ.OT_Q_MGR)

    found = manager.inquire(MQ.CA_Q_MGR_NAME, MQ.CA_DEAD_LETTER_Q_NAME, MQ.IA_CODED_CHAR_SET_ID)
    assert found == [1208, "QM1", "DLQ"]
    assert mq.open("SYSTEM.DEAD.LETTER.QUEUE", ANYTHING).descriptor.ResolvedQName == "DLQ"
