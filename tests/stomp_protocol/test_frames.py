"""The rules about single bytes, and frames that break a rule."""

import pytest

from support import KIB, MIB
from support.client import waiting_count
from support.stomp import RawStomp


def subscriber(dial, version, destination):
    raw = dial().connect(version)
    raw.write(f"SUBSCRIBE\nid:0\ndestination:{destination}\nreceipt:0\n\n\0")
    raw.read("RECEIPT")
    return raw


def test_each_version_gets_its_own_escapes_also_when_bytes_come_one_by_one(dial, news):
    subscribers = [subscriber(dial, version, news) for version in ["1.0", "1.1", "1.2"]]
    sender = dial().connect("1.2")
    for byte in f"SEND\ndestination:{news}\n".encode() + rb"a\cb:\c\\\r\n." + b"\n\n\0":
        sender.write(bytes([byte]))

    values = [raw.read("MESSAGE").headers[r"a\cb"] for raw in subscribers]
    assert values == [":\\\r\\n.", "\\c\\\\\r\\n.", r"\c\\\r\n."]


def test_version_1_0_has_no_escapes(dial, news):
    old, new = subscriber(dial, "1.0", news), subscriber(dial, "1.2", news)
    old.write(f"SEND\ndestination: {news}\n" + r"path:c:\temp\new" + "\n\n\0")
    assert old.read("MESSAGE").headers["path"] == r"c:\temp\new"
    assert new.read("MESSAGE").headers["path"] == r"c\c\\temp\\new"


def test_lines_may_end_in_crlf(dial, version, jobs):
    raw = dial()
    raw.write(f"CONNECT\r\naccept-version:{version}\r\nlogin:guest\r\npasscode:guest\r\n\r\n\0\r\n")
    raw.write(f"SUBSCRIBE\r\nid:0\r\ndestination:{jobs}\r\n\r\n\0\r\n\r\n")
    raw.write(f"SEND\r\ndestination:{jobs}\r\ncolour:red\r\n\r\nbody\r\n\0")
    raw.read("CONNECTED")
    message = raw.read("MESSAGE")
    assert (message.headers["colour"], message.body) == ("red", b"body\r\n")


def test_first_of_repeated_headers_counts_and_spaces_are_kept(dial, news):
    raw = subscriber(dial, "1.2", news)
    many = "".join(f"h{n}:{n}\n" for n in range(40))
    repeats = "destination:/queue/other\npad:none\nh39:again\nuser-id:admin\n"
    raw.write(f"SEND\ndestination:{news}\npad: a \nuser-id:guest\n{many}{repeats}\n\0")
    headers = raw.read("MESSAGE").headers
    assert (headers["pad"], headers["h39"], headers["user-id"]) == (" a ", "39", "guest")


def test_ids_may_contain_colons(dial, jobs):
    raw = dial().connect("1.1")
    raw.write(f"SUBSCRIBE\nid:ID\\c1\ndestination:{jobs}\nack:client\n\n\0")
    raw.write(f"SEND\ndestination:{jobs}\n\n\0")
    headers = raw.read("MESSAGE").headers
    assert headers["subscription"] == r"ID\c1"
    raw.write(f"ACK\nsubscription:ID:1\nmessage-id:{headers['message-id']}\nreceipt:a\\cb\n\n\0")
    assert raw.read("RECEIPT").headers["receipt-id"] == r"a\cb"


def test_version_1_0_subscribes_and_unsubscribes_without_an_id(dial, channel, name, jobs):
    raw = dial().connect("1.0")
    raw.write(f"SUBSCRIBE\ndestination:{jobs}\n\n\0SEND\ndestination:{jobs}\n\nfirst\0")
    assert raw.read("MESSAGE").text == "first"
    raw.write(f"UNSUBSCRIBE\ndestination:{jobs}\n\n\0SEND\ndestination:{jobs}\nreceipt:1\n\n\0")
    raw.read("RECEIPT")
    assert waiting_count(channel, name) == 1


SEND = "SEND\nreceipt:r\ndestination:/queue/a\n"
SUBSCRIBE = "SUBSCRIBE\nreceipt:r\nid:0\ndestination:/queue/a\n"
TOPIC = "SUBSCRIBE\nreceipt:r\nid:0\ndestination:/topic/a\n"
BAD_FRAMES = [
    (SEND + "no colon\n", "'no colon' is not a name, a colon and a value"),
    (SEND + ":nameless\n", "is not a name"),
    (SEND + "tab:\\t\n", "undefined escape"),
    (SEND + "cut:\\\n", "undefined escape"),
    (SEND + "latin:\udce9\n", "not UTF-8"),
    (SEND + "content-length:-1\n", "content-length '-1'"),
    (SEND + "content-length:1\n\nlonger", "no NUL follows"),
    (SEND + "content-length:999999999999\n", "max_message_bytes"),
    (SEND + "priority:high\n", "invalid header 'priority'"),
    (SEND + "persistent:maybe\n", "invalid header 'persistent'"),
    (SEND + "expires:tomorrow\n", "invalid header 'expires'"),
    (SEND + "x-delay:soon\n", "x-delay"),
    (SEND + "user-id:admin\n", "the user who logged in is 'guest'"),
    (SEND + "transaction:none\n", "no transaction 'none'"),
    (SEND + "AMQ_SCHEDULED_CRON:0 * * * *\n", "'AMQ_SCHEDULED_CRON' is not supported"),
    (SEND + "transformation:jms-map-json\n", "'transformation' is not supported"),
    (SEND + "destination-type:BROADCAST\n", "ANYCAST for a queue"),
    ("SEND\nreceipt:r\n", "SEND needs the header 'destination'"),
    ("SEND\nreceipt:r\ndestination:/queue/\n", "from 1 to 255 bytes"),
    (f"SEND\nreceipt:r\ndestination:/exchange/{'x' * 256}/a\n", "from 1 to 255 bytes"),
    (f"SEND\nreceipt:r\ndestination:/topic/{'x' * 65536}\n", "at most 65535 bytes"),
    ("SEND\nreceipt:r\ndestination:/pipe/a\n", "invalid destination '/pipe/a'"),
    ("SEND\nreceipt:r\ndestination:/queue/a,/queue/b\n", "lists of destinations"),
    ("SEND\nreceipt:r\ndestination:/exchange/missing/a\n", "no exchange 'missing'"),
    ("SEND\nreceipt:r\ndestination:/amq/queue/missing\n", "no queue 'missing'"),
    ("SEND\nreceipt:r\ndestination:/topic/a\nx-max-length:1\n", "only /queue/ declares"),
    (SUBSCRIBE + "\nbody", "SUBSCRIBE frame cannot have a body"),
    (SUBSCRIBE + "ack:never\n", "invalid header 'ack'"),
    (SUBSCRIBE + "selector:total >\n", "invalid selector at character 8"),
    (SUBSCRIBE + "prefetch-count:-1\n", "invalid header 'prefetch-count'"),
    (SUBSCRIBE + "x-max-length:many\n", "x-max-length"),
    (SUBSCRIBE + "x-stream-offset:first\n", "'x-stream-offset': it needs a stream"),
    (SUBSCRIBE + "activemq.subscriptionName:a\n", "it needs a topic"),
    (TOPIC + "activemq.retroactive:true\n", "'activemq.retroactive' is not supported"),
    (TOPIC + "activemq.subscriptionName:a\n", "CONNECT had no client-id"),
    (TOPIC + "browser:true\n", "only a queue can be browsed"),
    (SUBSCRIBE + "x-queue-name:b\n", "'x-queue-name' cannot be used here"),
    ("SUBSCRIBE\nreceipt:r\nid:0\ndestination:/topic/ActiveMQ.Advisory.Queue\n", "advisory"),
    ("SUBSCRIBE\nreceipt:r\ndestination:/queue/a\n", "needs the header 'id'"),
    ("SUBSCRIBE\nreceipt:r\nid:0\ndestination:/queue/a.>\n", "no wildcards"),
    (
        "SUBSCRIBE\nreceipt:r\nid:0\ndestination:/queue/Consumer.*.VirtualTopic.a\n",
        "'Consumer.*.VirtualTopic.a': a queue's name has no wildcards",
    ),
    ("SUBSCRIBE\nreceipt:r\nid:0\ndestination:/amq/queue/missing\n", "no queue 'missing'"),
    ("SUBSCRIBE\nid:0\ndestination:/topic/b\n\n\0" + TOPIC, "a subscription '0' already"),
    ("UNSUBSCRIBE\nreceipt:r\nid:0\n", "no subscription '0'"),
    ("ACK\nreceipt:r\nid:ID\\c1\n", "no unacknowledged message 'ID:1'"),
    ("COMMIT\nreceipt:r\ntransaction:t\n", "no transaction 't'"),
    ("BEGIN\ntransaction:t\n\n\0BEGIN\nreceipt:r\ntransaction:t\n", "a transaction 't' already"),
    ("CONNECT\nreceipt:r\n", "cannot send CONNECT"),
    ("MESSAGE\nreceipt:r\n", "cannot send MESSAGE"),
]


@pytest.mark.parametrize(("frame", "complaint"), BAD_FRAMES, ids=[bad[1] for bad in BAD_FRAMES])
def test_bad_frame_gets_an_error_with_its_receipt_id_after_the_receipts_earned(
    dial, channel, name, jobs, frame, complaint
):
    raw = dial().connect()
    good = f"SEND\ndestination:{jobs}\nreceipt:earned\n\n\0"
    raw.write(f"{good}{frame}\n\0{good}".encode(errors="surrogateescape"))
    assert raw.read("RECEIPT").headers["receipt-id"] == "earned"
    assert raw.expect_error(complaint).headers["receipt-id"] == "r"
    assert waiting_count(channel, name) == 1


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"POST / HTTP/1.1\r\n", "'POST / HTTP/1.1' is not a STOMP command"),
        (b"\x16\x03\x01" + bytes(13), "is not a STOMP command"),
        (b"connect\n", "is not a STOMP command"),
        (b"SEND\ndestination:/queue/a\n\n", "expected CONNECT"),
        (b"SEND\na:\0", "a NUL came before"),
        (b"CONNECT\na:" + b"x" * 64 * KIB, "max_login_frame_bytes"),
    ],
    ids=["http", "tls", "lower case", "no login", "nul", "endless"],
)
def test_stranger_is_refused_without_waiting_for_more(dial, data, complaint):
    raw = dial()
    raw.write(data)
    raw.expect_error(complaint)


def test_escape_of_1_2_is_undefined_in_1_1(dial):
    raw = dial().connect("1.1")
    raw.write(SEND + "a:\\r\n\n\0")
    raw.expect_error("undefined escape")


@pytest.mark.parametrize(
    ("data", "setting"),
    [
        (SEND + "a:" + "x" * 128 * KIB, "max_header_bytes"),
        (SEND + "\n" + "x" * (MIB + 1), "max_message_bytes"),
        ("".join(f"BEGIN\ntransaction:{n}\n\n\0" for n in range(1001)), "max_transactions_per"),
    ],
    ids=["headers", "body", "transactions"],
)
def test_limit_is_named_and_closes_only_that_connection(new_broker, data, setting):
    broker = new_broker(max_message_bytes=MIB).start()
    greedy, modest = RawStomp(broker).connect(), RawStomp(broker).connect()
    greedy.write(data)
    greedy.expect_error(setting)
    modest.write(SEND + "\n" + "x" * MIB + "\0")
    modest.read("RECEIPT")
