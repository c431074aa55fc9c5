"""Addresses, logins, permissions, TLS, threads, and the text of a cause."""

import base64
import hmac
import json
import socket

import pytest

from support.client import declare_queue, unique
from support.mqi.calls import MQ, Structure, fails
from support.waiting import wait_until
from transports.certificates import make_authority

MODEL = "SYSTEM.DEFAULT.MODEL.QUEUE"


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def channel_to(port, **fields):
    return Structure("MQCD", ConnectionName=f"127.0.0.1({port})", **fields)


def login(user, password):
    kind = MQ.CSP_AUTH_USER_ID_AND_PWD
    return Structure("MQCSP", AuthenticationType=kind, CSPUserIdPtr=user, CSPPasswordPtr=password)


def echo(connection):
    queue = connection.open(MODEL)
    queue.put("x" * 100_000)
    return queue.get(room=100_000).md.UserIdentifier


def test_mqserver_is_tried_in_order(new_connection, environment, broker, closed_port):
    names = f"127.0.0.1({closed_port}), localhost({broker.amqp_port})"
    environment("MQSERVER", f"DEV.APP.SVRCONN/TCP/{names}")

    assert echo(new_connection("QM1")) == ""


def test_a_url_beats_a_channel_which_beats_mqserver(
    new_connection, environment, broker, closed_port
):
    environment("MQSERVER", f"C/TCP/127.0.0.1({closed_port})")
    new_connection(ClientConnPtr=channel_to(broker.amqp_port))

    environment("MQI_URL", f"amqp://127.0.0.1:{closed_port}")
    with fails(MQ.RC_HOST_NOT_AVAILABLE, f"127.0.0.1({closed_port}): Connection refused"):
        new_connection("OTHER", ClientConnPtr=channel_to(broker.amqp_port))

    environment("MQI_URL_QM_1", broker.url)
    assert echo(new_connection("QM.1", ClientConnPtr=channel_to(closed_port))) == "guest"


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("MQSERVER", "C/LU62/x", MQ.RC_ENVIRONMENT_ERROR),
        ("MQSERVER", "C/TCP/localhost(port)", MQ.RC_ENVIRONMENT_ERROR),
        ("MQI_URL", "http://localhost", MQ.RC_ENVIRONMENT_ERROR),
        ("MQI_URL", "amqp://localhost?hartbeat=1", MQ.RC_ENVIRONMENT_ERROR),
        ("MQI_URL", "amqp://localhost?ca=x", MQ.RC_ENVIRONMENT_ERROR),
        ("MQCHLLIB", "/var/mqm", MQ.RC_CCDT_URL_ERROR),
    ],
)
def test_a_bad_variable_is_refused(new_connection, environment, name, value, reason):
    environment(name, value)

    with fails(reason):
        new_connection()


def test_what_a_connection_cannot_be(connect, broker):
    def channel(**fields):
        return {"ClientConnPtr": channel_to(broker.amqp_port, **fields)}

    for cno, reason, words in [
        ({"Options": MQ.CNO_RECONNECT}, MQ.RC_OPTIONS_ERROR, "MQCNO_RECONNECT"),
        ({"CCDTUrlPtr": "file:///table"}, MQ.RC_CCDT_URL_ERROR, ""),
        (channel(SecurityExit="exit"), MQ.RC_CD_ERROR, "exits"),
        (channel(SSLPeerNamePtr="CN=x"), MQ.RC_SSL_PEER_NAME_ERROR, ""),
        (channel(SSLCipherSpec="NULL_MD5"), MQ.RC_UNSUPPORTED_CIPHER_SUITE, "NULL_MD5"),
        ({"SSLConfigPtr": Structure("MQSCO", FipsRequired=1)}, MQ.RC_SCO_ERROR, "FipsRequired"),
    ]:
        with fails(reason, words):
            connect(**cno)


def test_the_port_of_another_protocol_is_not_available(new_connection, broker):
    with fails(MQ.RC_Q_MGR_NOT_AVAILABLE):
        new_connection(ClientConnPtr=channel_to(broker.openwire_port))


@pytest.mark.parametrize(
    "frame", ["00000000", "ffffffff", "0000000800010000", "0000000902010000ff"]
)
def test_a_server_that_sends_nonsense_is_not_available(new_connection, in_background, frame):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connecting = in_background(
            new_connection, ClientConnPtr=channel_to(listener.getsockname()[1])
        )
        with listener.accept()[0] as client:
            client.sendall(client.recv(8) + bytes.fromhex(frame))
            with fails(MQ.RC_Q_MGR_NOT_AVAILABLE):
                connecting.result()


def test_a_token_is_a_login(new_broker, new_connection):
    secret = "s" * 32
    channel = channel_to(new_broker(jwt_secret=secret).start().amqp_port)

    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    def connect(key):
        claims = {"sub": "teller", "aud": "waybill", "exp": 2**32, "scope": "waybill.read:*/*"}
        signed = b".".join(encoded(json.dumps(it).encode()) for it in [{"alg": "HS256"}, claims])
        token = signed + b"." + encoded(hmac.digest(key.encode(), signed, "sha256"))
        csp = Structure("MQCSP", AuthenticationType=MQ.CSP_AUTH_ID_TOKEN, TokenPtr=token)
        return new_connection(ClientConnPtr=channel, SecurityParmsPtr=csp)

    with fails(MQ.RC_NOT_AUTHORIZED):
        connect("x" * 32)
    with fails(MQ.RC_NOT_AUTHORIZED, "teller"):
        connect(secret).open("DLQ", MQ.OO_OUTPUT)


def test_logins_and_permissions(connect, api, channel, broker):
    user, readable, hidden = unique("u")[:12], declare_queue(channel), declare_queue(channel)
    api.put("users", user, password="secret", tags="")
    api.put("permissions", "/", user, configure="", write="", read=readable)

    with fails(MQ.RC_NOT_AUTHORIZED):
        connect(SecurityParmsPtr=login(user, "wrong"))
    with fails(MQ.RC_NOT_AUTHORIZED):
        connect(ClientConnPtr=channel_to(broker.amqp_port, UserIdentifier=user, Password="wrong"))
    mq = connect(SecurityParmsPtr=login(user, "secret"))
    for options in [MQ.OO_INPUT_SHARED, MQ.OO_BROWSE, MQ.OO_OUTPUT, MQ.OO_INQUIRE]:
        with fails(MQ.RC_NOT_AUTHORIZED, user):
            mq.open(hidden, options)
    with fails(MQ.RC_NOT_AUTHORIZED, "write access"):
        mq.put_once(readable, b"")
    assert mq.open(readable, MQ.OO_INPUT_SHARED).texts() == []


def test_the_url_chooses_a_virtual_host(connect, api, broker, environment, channel):
    name, host = declare_queue(channel), unique("host")
    environment("MQI_URL", f"amqp://127.0.0.1:{broker.amqp_port}/{host}")
    with fails(MQ.RC_Q_MGR_NAME_ERROR, host):
        connect()

    api.put("vhosts", host)
    with fails(MQ.RC_UNKNOWN_OBJECT_NAME, host):
        connect().open(name)


def test_tls(new_broker, new_connection, environment, tmp_path):
    authority, stranger = make_authority(tmp_path), make_authority(tmp_path)
    server, client = authority.sign_server(), authority.sign("teller")
    settings = {"tls_cert": server.cert, "tls_key": server.key, "tls_client_ca": authority.cert}
    port = new_broker(**settings).start().port("amqp", tls=True)
    url = f"amqps://localhost:{port}?cert={client.cert}&key={client.key}"

    environment("MQI_URL", f"{url}&ca={authority.cert}")
    assert echo(new_connection()) == ""
    environment("MQI_URL", f"{url}&ca={stranger.cert}")
    with fails(MQ.RC_SSL_INITIALIZATION_ERROR, "certificate"):
        new_connection()

    environment("MQI_URL", url.replace(f"localhost:{port}", ""))
    as_for_ibm = {
        "ClientConnPtr": channel_to(port, SSLCipherSpec="ECDHE_ECDSA_AES_256_GCM_SHA384"),
        "SSLConfigPtr": Structure("MQSCO", KeyRepository=str(tmp_path / "key")),
    }
    with fails(MQ.RC_KEY_REPOSITORY_ERROR, "key.pem"):
        new_connection(**as_for_ibm)
    (tmp_path / "key.pem").write_bytes(authority.cert.read_bytes())
    assert echo(new_connection(**as_for_ibm)) == ""


def test_a_cipher_never_falls_back_to_plain_text(connect, broker):
    with fails(MQ.RC_SSL_INITIALIZATION_ERROR):
        connect(ClientConnPtr=channel_to(broker.amqp_port, SSLCipherSpec="ANY_TLS13"))


def test_a_connection_that_is_not_shared_is_its_threads_only_one(connect, in_background):
    first = connect(Options=0)

    assert connect(Options=0, warning=MQ.RC_ALREADY_CONNECTED).handle == first.handle
    with fails(MQ.RC_HCONN_ERROR, "another thread"):
        in_background(first.commit).result()


def test_threads_share_a_connection(mq, queue, in_background):
    texts = [[f"{thread}-{number}" for number in range(20)] for thread in range(4)]
    for putting in [in_background(queue.put_each, *own) for own in texts]:
        putting.result()

    assert sorted(queue.texts()) == sorted(text for own in texts for text in own)


def test_a_call_in_progress_refuses_another(connect, queue, in_background):
    mq = connect(Options=MQ.CNO_HANDLE_SHARE_NO_BLOCK)
    waiting = in_background(mq.open(queue.name).get, wait=MQ.WI_UNLIMITED, CorrelId=b"id")
    wait_until(lambda: queue.inquire(MQ.IA_OPEN_INPUT_COUNT) == [3], "it is in its get")

    with fails(MQ.RC_CALL_IN_PROGRESS):
        mq.commit()
    queue.put("end", CorrelId=b"id")
    assert waiting.result().text == "end"
    mq.commit()


def test_the_log_has_a_line_for_each_reason_but_no_message(mq, queue, environment, tmp_path):
    environment("MQI_LOG", str(tmp_path / "log"))
    assert queue.texts() == []
    with fails(MQ.RC_UNKNOWN_OBJECT_NAME):
        mq.open("two\nlines")

    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.endswith(
        r"MQOPEN: 2085 MQRC_UNKNOWN_OBJECT_NAME: no queue 'two\nlines' in vhost '/'"
    )
