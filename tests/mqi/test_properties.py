"""Message handles."""

import struct

import pytest

from support.client import get
from support.mqi.calls import MQ, Properties, fails

VALUES = [
    ("text", MQ.TYPE_STRING, "é".encode(), "é"),
    ("truth", MQ.TYPE_BOOLEAN, struct.pack("i", 1), True),
    ("small", MQ.TYPE_INT8, struct.pack("b", -3), -3),
    ("large", MQ.TYPE_INT64, struct.pack("q", 2**40), 2**40),
    ("real", MQ.TYPE_FLOAT64, struct.pack("d", 2.0), 2.0),
    ("bytes", MQ.TYPE_BYTE_STRING, b"\xff", b"\xff"),
    ("nothing", MQ.TYPE_NULL, b"", None),
]


@pytest.fixture
def properties(mq):
    properties = Properties(mq)
    for name, kind, value, _ in VALUES:
        properties.set(name, kind, value)
    return properties


def test_properties_keep_their_types(mq, queue, channel, properties):
    queue.put_each(b"", b"", pmo={"NewMsgHandle": properties.handle})

    got = Properties(mq)
    queue.get(gmo={"MsgHandle": got.handle})
    assert [got.get("%", MQ.IMPO_INQ_NEXT) for _ in VALUES] == [value[:3] for value in VALUES]
    with fails(MQ.RC_PROPERTY_NOT_AVAILABLE):
        got.get("%", MQ.IMPO_INQ_NEXT)
    headers = get(channel, queue.name, auto_ack=True).properties.headers
    assert [headers[value[0]] for value in VALUES] == [value[3] for value in VALUES]


@pytest.mark.parametrize(("action", "is_kept"), [(MQ.ACTP_FORWARD, True), (MQ.ACTP_REPLY, False)])
def test_a_forward_keeps_the_originals_and_a_reply_does_not(
    mq, queue, channel, properties, action, is_kept
):
    new = Properties(mq)
    new.set("usr.text", MQ.TYPE_STRING, b"new")
    handles = {"OriginalMsgHandle": properties.handle, "NewMsgHandle": new.handle}
    queue.put(b"", pmo={"Action": action, **handles})

    headers = get(channel, queue.name, auto_ack=True).properties.headers
    assert (headers["text"], "small" in headers) == ("new", is_kept)


def test_a_value_is_converted_only_if_it_fits(properties):
    assert properties.get("small", MQ.IMPO_CONVERT_TYPE, kind=MQ.TYPE_STRING)[2] == b"-3"
    with fails(MQ.RC_PROP_NUMBER_FORMAT_ERROR):
        properties.get("large", MQ.IMPO_CONVERT_TYPE, kind=MQ.TYPE_INT32)
    with fails(MQ.RC_PROP_CONV_NOT_SUPPORTED):
        properties.get("bytes", MQ.IMPO_CONVERT_TYPE, kind=MQ.TYPE_INT32)
    with fails(MQ.RC_PROPERTY_VALUE_TOO_BIG):
        properties.get("large", room=4)


def test_what_cannot_be_set(properties):
    for name in ["", "a%", "JMSCorrelationID", "Root.MQMD.Priority", "usr.JMS_IBM_MQMD_Format"]:
        with fails(MQ.RC_PROPERTY_NAME_ERROR):
            properties.set(name, MQ.TYPE_NULL, b"")
    with fails(MQ.RC_BUFFER_LENGTH_ERROR):
        properties.set("n", MQ.TYPE_INT32, b"1")
    with fails(MQ.RC_PROPERTY_TYPE_ERROR):
        properties.set("n", 3, b"")


def test_properties_and_handles_are_deleted(connect, queue, properties):
    properties.remove("text")
    properties.remove("text", warning=MQ.RC_PROPERTY_NOT_AVAILABLE)
    with fails(MQ.RC_HMSG_ERROR):
        connect().put_once(queue.name, b"", pmo={"NewMsgHandle": properties.handle})

    properties.delete()
    with fails(MQ.RC_HMSG_ERROR):
        properties.get("small")
