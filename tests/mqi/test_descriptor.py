"""What a put makes of a descriptor, and what a get shows."""

import datetime

import pika
import pytest

from support import MIB
from support.client import get
from support.features import await_status
from support.mqi.calls import ANYTHING, MQ, TEXT, fails

EVERY_FIELD = {
    "Report": MQ.RO_PASS_CORREL_ID | MQ.RO_EXCEPTION_WITH_DATA,
    "MsgType": 70_000,
    "Feedback": 65_537,
    "Encoding": MQ.ENC_NORMAL,
    "CodedCharSetId": 500,
    "Format": "PAYMENT",
    "Priority": 7,
    "Persistence": MQ.PER_NOT_PERSISTENT,
    "MsgId": bytes(range(24)),
    "CorrelId": b"it's text".ljust(24, b"\0"),
    "ReplyToQ": "topic://not/a topic",
    "ReplyToQMgr": "ELSEWHERE",
    "UserIdentifier": "twelve-chars",
    "AccountingToken": bytes(range(32)),
    "ApplIdentityData": "identity",
    "PutApplType": MQ.AT_JAVA,
    "PutApplName": "ledger",
    "PutDate": "19991231",
    "PutTime": "23595999",
    "ApplOriginData": "ORIG",
    "GroupId": b"\xff" * 24,
    "MsgSeqNumber": 5,
    "MsgFlags": MQ.MF_MSG_IN_GROUP | MQ.MF_LAST_MSG_IN_GROUP,
}
IDENTITY = ["UserIdentifier", "AccountingToken", "ApplIdentityData"]
ORIGIN = ["PutApplType", "PutApplName", "PutDate", "PutTime", "ApplOriginData"]


def test_every_field_survives(mq, queue):
    mq.open(queue.name, MQ.OO_OUTPUT | MQ.OO_SET_ALL_CONTEXT).put(
        b"\0\xff", MQ.PMO_SET_ALL_CONTEXT, **EVERY_FIELD
    )

    got = queue.get()
    assert dict(zip(EVERY_FIELD, got.md.pick(*EVERY_FIELD), strict=True)) == EVERY_FIELD
    assert (got.body, got.gmo.GroupStatus, got.gmo.ResolvedQName) == (b"\0\xff", b"L", queue.name)


def test_defaults_are_resolved_for_the_getter_and_stay_for_the_putter(connect, queue):
    def now():
        return datetime.datetime.now(datetime.UTC).strftime("%Y%m%d%H%M%S%f")[:16]

    before = now()
    put = connect("QM1", ApplName="teller").put_once(queue.name, b"", ReplyToQ="R")

    md = queue.get().md
    defaulted = "Priority", "Persistence", "CodedCharSetId", "ReplyToQMgr"
    assert put.pick(*defaulted) == (MQ.PRI_PRIORITY_AS_Q_DEF, MQ.PER_PERSISTENCE_AS_Q_DEF, 0, "")
    assert md.pick(*defaulted) == (0, MQ.PER_PERSISTENT, 1208, "WAYBILL")
    assert md.pick("MsgId", *IDENTITY, *ORIGIN) == put.pick("MsgId", *IDENTITY, *ORIGIN)
    assert md.pick("UserIdentifier", "PutApplName", "Expiry") == ("guest", "teller", -1)
    assert before <= md.PutDate + md.PutTime <= now()


def test_ids_are_made_when_they_are_missing_or_asked_for(queue):
    made = queue.put_each(b"", b"")
    renewed = queue.put(b"", MQ.PMO_NEW_MSG_ID | MQ.PMO_NEW_CORREL_ID, MsgId=made[0].MsgId)

    assert len({bytes(24), made[0].MsgId, made[1].MsgId, renewed.MsgId, renewed.CorrelId}) == 5


def test_context_is_passed_on_only_by_handles_that_are_open_for_that(mq, connect, queue):
    connect(ApplName="origin").put_once(queue.name, b"")
    source = mq.open(queue.name, MQ.OO_INPUT_SHARED | MQ.OO_SAVE_ALL_CONTEXT)
    target = mq.open(queue.name, MQ.OO_OUTPUT | MQ.OO_PASS_ALL_CONTEXT)
    passing = {"options": MQ.PMO_PASS_ALL_CONTEXT, "pmo": {"Context": source.handle}}

    with fails(MQ.RC_CONTEXT_NOT_AVAILABLE):
        target.put(b"", **passing)
    original = source.get().md
    with fails(MQ.RC_NOT_OPEN_FOR_PASS_ALL):
        queue.put(b"", **passing)
    with fails(MQ.RC_NOT_OPEN_FOR_SET_IDENT):
        target.put(b"", MQ.PMO_SET_IDENTITY_CONTEXT)
    target.put(b"", **passing)
    target.put(b"", MQ.PMO_NO_CONTEXT)

    assert queue.get().md.pick(*IDENTITY, *ORIGIN) == original.pick(*IDENTITY, *ORIGIN)
    assert queue.get().md.pick(*ORIGIN) == (MQ.AT_NO_CONTEXT, "", "", "", "")


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"Expiry": 0}, MQ.RC_EXPIRY_ERROR, ""),
        ({"Priority": -2}, MQ.RC_PRIORITY_ERROR, ""),
        ({"Persistence": 3}, MQ.RC_PERSISTENCE_ERROR, ""),
        ({"MsgType": 0}, MQ.RC_MSG_TYPE_ERROR, ""),
        ({"Feedback": -1}, MQ.RC_FEEDBACK_ERROR, ""),
        ({"MsgType": MQ.MT_REQUEST}, MQ.RC_MISSING_REPLY_TO_Q, ""),
        ({"Report": MQ.RO_COA, "ReplyToQ": "R"}, MQ.RC_REPORT_OPTIONS_ERROR, "MQRO_COA"),
        ({"MsgFlags": MQ.MF_SEGMENT}, MQ.RC_MSG_FLAGS_ERROR, "MQMF_SEGMENT"),
        ({"MsgFlags": MQ.MF_MSG_IN_GROUP, "MsgSeqNumber": 0}, MQ.RC_MSG_SEQ_NUMBER_ERROR, ""),
        ({"ReplyToQ": b"\xff"}, MQ.RC_MD_ERROR, "UTF-8"),
    ],
)
def test_a_bad_field_puts_nothing(queue, fields, reason, words):
    with fails(reason, words):
        queue.put(b"", **fields)
    assert queue.depth() == 0


def test_priority_orders_a_queue_that_has_priorities(new_queue):
    queue = new_queue(max_priority=9)
    queue.put("low", Priority=1)
    queue.put("high", Priority=300, warning=MQ.RC_PRIORITY_EXCEEDS_MAXIMUM)

    assert [queue.get().md.Priority for _ in range(2)] == [300, 1]


def test_expiry_counts_down_and_ends_a_message(queue, channel):
    queue.put("later", Expiry=36_000)
    queue.put("soon", Expiry=2)
    queue.put("in years", Expiry=999_999_999)

    await_status(channel, queue.name, expired=1)
    assert 30_000 < queue.get().md.Expiry < 36_000
    assert 999_990_000 < queue.get().md.Expiry <= 999_999_999


def test_logical_order_numbers_a_group_and_a_backout_takes_that_back(mq, queue):
    def put(text, flags, options=0):
        return queue.put(text, MQ.PMO_LOGICAL_ORDER | options, MsgFlags=flags)

    group = put("one", MQ.MF_MSG_IN_GROUP).GroupId
    put("undone", MQ.MF_MSG_IN_GROUP, MQ.PMO_SYNCPOINT)
    mq.back_out()
    with fails(MQ.RC_INCOMPLETE_GROUP):
        put("alone", 0)
    put("two", MQ.MF_LAST_MSG_IN_GROUP)
    other = put("other", MQ.MF_MSG_IN_GROUP).GroupId

    got = [queue.get() for _ in range(3)]
    assert [(*it.md.pick("GroupId", "MsgSeqNumber"), it.gmo.GroupStatus) for it in got] == [
        (group, 1, b"G"),
        (group, 2, b"L"),
        (other, 1, b"G"),
    ]
    assert other != group
    queue.close(warning=MQ.RC_INCOMPLETE_GROUP)


def test_an_idle_handle_holds_up_no_group(connect, queue):
    connect().open(queue.name, ANYTHING)
    texts = [str(number) for number in range(20)]
    queue.put_each(*texts, MsgFlags=MQ.MF_MSG_IN_GROUP)

    assert queue.texts() == texts


def test_a_body_of_many_frames(queue):
    body = bytes(range(251)) * (MIB // 100)
    queue.put(body)

    assert queue.get(room=len(body)).body == body


@pytest.mark.parametrize(
    ("body", "put_in", "wanted", "expected", "warning"),
    [
        (b"caf\xe9", 819, None, (b"caf\xe9", 819), 0),
        (b"caf\xff", 1208, None, (b"caf\xff", 1208), 0),
        (b"caf\xe9", 819, 0, ("café".encode(), 1208), 0),
        ("café".encode(), 1208, 819, (b"caf\xe9", 819), 0),
        ("€".encode(), 1208, 819, ("€".encode(), 1208), MQ.RC_NOT_CONVERTED),
        (b"\xc1", 500, 1208, (b"\xc1", 500), MQ.RC_SOURCE_CCSID_ERROR),
        (b"A", 1208, 500, (b"A", 1208), MQ.RC_TARGET_CCSID_ERROR),
    ],
)
def test_text_is_converted_only_on_request(queue, body, put_in, wanted, expected, warning):
    queue.put(body, Format=TEXT, CodedCharSetId=put_in)

    options = 0 if wanted is None else MQ.GMO_CONVERT
    got = queue.get(options, CodedCharSetId=wanted or 0, warning=warning)
    assert (got.body, got.md.CodedCharSetId) == expected


def test_bytes_are_never_converted(queue):
    queue.put(b"\xe9", CodedCharSetId=819)

    assert queue.get(MQ.GMO_CONVERT, warning=MQ.RC_FORMAT_ERROR).body == b"\xe9"


def test_a_request_of_another_protocol_is_read_and_answered(mq, queue, channel):
    replies = channel.queue_declare("r" * 60, exclusive=True).method.queue
    properties = pika.BasicProperties(
        content_type="application/json", message_id="m" * 40, reply_to=replies, user_id="guest"
    )
    channel.basic_publish("", queue.name, b"{}", properties)

    md = queue.get().md
    assert md.pick("Format", "MsgType", "UserIdentifier") == ("MQSTR", MQ.MT_REQUEST, "guest")
    mq.put_once(md.ReplyToQ, "done", CorrelId=md.MsgId)
    reply = get(channel, replies)
    assert (reply.text, reply.properties.correlation_id) == ("done", "m" * 40)
