"""Waiting, matching, truncation and browsing."""

import pytest

from support.client import send
from support.features import await_status, takes_at_least
from support.mqi.calls import MQ, fails

FIRST, NEXT = MQ.GMO_BROWSE_FIRST, MQ.GMO_BROWSE_NEXT
FOR_EVER = MQ.WI_UNLIMITED


@pytest.fixture(params=[0, NEXT], ids=["taking", "browsing"])
def manner(request):
    return request.param


def test_a_wait_lasts_its_interval_and_leaves_later_messages_to_others(connect, queue, manner):
    with takes_at_least(50), fails(MQ.RC_NO_MSG_AVAILABLE):
        queue.get(manner, wait=50)

    queue.put("later")
    assert connect().open(queue.name).texts() == ["later"]


def test_a_wait_ends_with_the_message_that_matches(connect, queue, in_background, manner):
    waiting = in_background(queue.get, manner, wait=FOR_EVER, CorrelId=b"mine")

    other = connect().open(queue.name)
    other.put("theirs", CorrelId=b"theirs")
    other.put("mine", CorrelId=b"mine")
    assert waiting.result().text == "mine"
    assert other.get().text == "theirs"


def test_a_message_that_races_the_end_of_a_wait_is_not_lost(connect, queue, in_background):
    texts, got = [str(number) for number in range(100)], []
    putting = in_background(connect().open(queue.name).put_each, *texts)
    while not putting.done():
        got += queue.texts(wait=1)

    assert got + queue.texts() == texts


@pytest.mark.parametrize("id", [b"plain", b"' OR 1=1 --", b"\0\1\xff", b"hex:00", b" " * 24])
def test_matching_by_each_id(queue, manner, id):
    queue.put("neither", MsgId=b"x", CorrelId=b"x")
    queue.put("by message", MsgId=id, CorrelId=b"x")
    queue.put("by correlation", CorrelId=id)
    queue.put("by group", GroupId=id, MsgFlags=MQ.MF_MSG_IN_GROUP)

    with fails(MQ.RC_NO_MSG_AVAILABLE):
        queue.get(manner, MsgId=id, CorrelId=id)
    assert queue.get(manner, MsgId=id).text == "by message"
    assert queue.get(manner, CorrelId=id).text == "by correlation"
    by_group = {"MatchOptions": MQ.MO_MATCH_GROUP_ID}
    assert queue.get(manner, GroupId=id, gmo=by_group).text == "by group"


def test_match_options_count_from_version_2(queue):
    queue.put("any")

    with fails(MQ.RC_NO_MSG_AVAILABLE):
        queue.get(MsgId=b"other", gmo={"Version": 1, "MatchOptions": MQ.MO_NONE})
    assert queue.get(MsgId=b"other", gmo={"Version": 2, "MatchOptions": MQ.MO_NONE}).text == "any"


def test_a_message_without_an_id_is_got_by_the_one_that_it_is_given_or_its_token(queue, channel):
    send(channel, queue.name, "one", "two", "three")
    _, two, three = (queue.get(NEXT) for _ in range(3))

    assert queue.get(MsgId=two.md.MsgId).text == "two"
    by_token = {"MatchOptions": MQ.MO_MATCH_MSG_TOKEN, "MsgToken": three.gmo.MsgToken}
    assert queue.get(gmo=by_token).text == "three"


def test_a_selection_string_holds_together_with_a_match(mq, queue, manner):
    for text, priority, id in [("a", 1, b"x"), ("b", 5, b"y"), ("c", 6, b"x")]:
        queue.put(text, Priority=priority, CorrelId=id)

    picky = mq.open(queue.name, SelectionString="JMSPriority = 5 OR JMSPriority = 6")
    assert picky.texts(manner, CorrelId=b"x") == ["c"]
    with fails(MQ.RC_SELECTOR_SYNTAX_ERROR, "character"):
        mq.open(queue.name, SelectionString="TRUE) OR (TRUE")


@pytest.mark.parametrize("options", [0, MQ.GMO_SYNCPOINT])
def test_a_message_that_does_not_fit_stays_in_its_place_uncounted(new_queue, options):
    queue = new_queue(delivery_limit=0)
    put, _ = queue.put_each("too long", "next")

    for room in [0, 3]:
        got = queue.get(options, room=room, warning=MQ.RC_TRUNCATED_MSG_FAILED)
        assert (got.body, got.length, got.md.MsgId) == (b"too"[:room], 8, put.MsgId)
    got = queue.get(options, room=8)
    assert (got.text, got.md.BackoutCount, got.gmo.ReturnedLength) == ("too long", 0, 8)


def test_a_retry_with_more_room_gets_the_next_of_a_group_in_the_same_unit(queue):
    queue.put_each("one", "too long", GroupId=b"group", MsgFlags=MQ.MF_MSG_IN_GROUP)
    queue.get(MQ.GMO_SYNCPOINT)

    short = queue.get(MQ.GMO_SYNCPOINT, room=3, warning=MQ.RC_TRUNCATED_MSG_FAILED)
    assert queue.get(MQ.GMO_SYNCPOINT, MsgId=short.md.MsgId).text == "too long"


def test_a_retry_with_more_room_takes_no_other_message(connect, queue):
    queue.put_each("too long", "next")
    short = queue.get(room=3, warning=MQ.RC_TRUNCATED_MSG_FAILED)
    connect().open(queue.name).get()

    with fails(MQ.RC_NO_MSG_AVAILABLE):
        queue.get(MsgId=short.md.MsgId)
    got = queue.get()
    assert (got.text, got.md.BackoutCount) == ("next", 0)


def test_an_accepted_truncation_takes_the_message(queue):
    queue.put_each("too long", "next")

    got = queue.get(MQ.GMO_ACCEPT_TRUNCATED_MSG, room=3, warning=MQ.RC_TRUNCATED_MSG_ACCEPTED)
    assert (got.text, got.length, got.gmo.ReturnedLength) == ("too", 8, 3)
    assert queue.texts() == ["next"]


def test_browsing_takes_nothing_and_goes_on_with_later_messages(queue, channel):
    queue.put_each("one", "two")
    assert queue.texts(NEXT) == ["one", "two"]

    queue.put("three")
    assert queue.texts(NEXT) == ["three"]
    assert queue.get(FIRST).text == "one"
    await_status(channel, queue.name, ready=3, in_flight=0)


def test_browsing_follows_priority(new_queue):
    queue = new_queue(max_priority=9)
    for priority in [1, 9, 5]:
        queue.put(str(priority), Priority=priority)

    assert queue.texts(NEXT) == ["9", "5", "1"]


@pytest.mark.parametrize("keeps_id", [False, True])
def test_the_cursor_does_not_pass_a_message_that_does_not_fit(queue, keeps_id):
    queue.put_each("one", "too long", "three")
    queue.get(FIRST)

    short = queue.get(NEXT, room=3, warning=MQ.RC_TRUNCATED_MSG_FAILED)
    assert queue.get(MQ.GMO_BROWSE_MSG_UNDER_CURSOR).text == "one"
    assert queue.get(NEXT, MsgId=short.md.MsgId if keeps_id else b"").text == "too long"
    assert queue.texts(NEXT) == ["three"]


def test_the_message_under_the_cursor_is_that_one_and_not_its_twin(mq, queue):
    queue.put_each("one", "two", "three", MsgId=b"same")
    with fails(MQ.RC_NO_MSG_UNDER_CURSOR):
        queue.get(MQ.GMO_MSG_UNDER_CURSOR)
    queue.get(FIRST)
    queue.get(NEXT | MQ.GMO_ACCEPT_TRUNCATED_MSG, room=0, warning=MQ.RC_TRUNCATED_MSG_ACCEPTED)

    assert queue.get(MQ.GMO_MSG_UNDER_CURSOR | MQ.GMO_SYNCPOINT).text == "two"
    mq.commit()
    for option in [MQ.GMO_MSG_UNDER_CURSOR, MQ.GMO_BROWSE_MSG_UNDER_CURSOR]:
        with fails(MQ.RC_NO_MSG_UNDER_CURSOR):
            queue.get(option)
    assert queue.get(NEXT).text == "three"
    assert queue.texts() == ["one", "three"]


@pytest.mark.parametrize(
    ("arguments", "reason", "words"),
    [
        ({"options": MQ.GMO_LOCK | FIRST}, MQ.RC_OPTIONS_ERROR, "MQGMO_LOCK"),
        ({"options": MQ.GMO_LOGICAL_ORDER}, MQ.RC_OPTIONS_ERROR, "MQGMO_LOGICAL_ORDER"),
        ({"options": 1 << 30}, MQ.RC_OPTIONS_ERROR, "0x40000000"),
        ({"options": MQ.GMO_SYNCPOINT | FIRST}, MQ.RC_OPTIONS_ERROR, "in conflict"),
        ({"options": MQ.GMO_PROPERTIES_IN_HANDLE}, MQ.RC_HMSG_ERROR, ""),
        ({"wait": -2}, MQ.RC_WAIT_INTERVAL_ERROR, ""),
        ({"gmo": {"MatchOptions": MQ.MO_MATCH_OFFSET}}, MQ.RC_MATCH_OPTIONS_ERROR, "_OFFSET"),
    ],
)
def test_a_refused_get_takes_nothing(queue, arguments, reason, words):
    queue.put("kept")

    with fails(reason, words):
        queue.get(**arguments)
    assert queue.texts() == ["kept"]
