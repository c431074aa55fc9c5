"""Each protocol's real client, over any transport: it logs in and sends itself one message."""

import base64
import contextlib
import queue
import socket
import ssl
from dataclasses import dataclass, replace
from xml.etree.ElementTree import fromstring

import pika
import redis
import stomp
import websocket
from paho.mqtt import client as paho
from redis.backoff import NoBackoff
from redis.retry import Retry

from support import xmpp
from support.bridge.java import JavaError
from support.bridge.jms import Jms, plain_factory
from support.kafka_wire import OK, Wire, error_of, records_in
from support.protocols import Xmpp
from support.protocols.base import Message, Queue
from support.protocols.xmpp_session import Session
from support.proton import Peer, Refused, durable
from support.waiting import PATIENCE_SECONDS, wait_until
from transports.certificates import Identity

ALICE = {"user": "alice", "password": "correct-horse"}
STOMP_CONNECT = "CONNECT\naccept-version:1.2\nhost:/\n{}\n\0"
XMPP_FRAMING = "urn:ietf:params:xml:ns:xmpp-framing"


class RefusedError(Exception):
    """The broker did not let the client in."""


@dataclass
class Way:
    """How a client comes to the broker. With `trusting`, it is over TLS."""

    broker: object
    trusting: Identity | None = None
    identity: Identity | None = None
    user: str | None = None
    password: str | None = None
    # Given the broker's port, returns the one to connect to.
    through: object = int
    host: str | None = None

    def address(self, protocol):
        port = self.broker.port(protocol, tls=bool(self.trusting))
        return self.host or self.broker.host, self.through(port)

    def context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.trusting.cert)
        if self.identity:
            context.load_cert_chain(self.identity.cert, self.identity.key)
        return context


@contextlib.contextmanager
def refusing(*errors):
    try:
        yield
    except errors as error:
        raise RefusedError(repr(error)) from error


def connect_amqp(way):
    if way.identity and not way.user:
        credentials = pika.credentials.ExternalCredentials()
    elif way.user:
        credentials = pika.PlainCredentials(way.user, way.password)
    else:
        credentials = pika.PlainCredentials("guest", "guest")
    host, port = way.address("amqp")
    tls = pika.SSLOptions(way.context(), host) if way.trusting else None
    parameters = pika.ConnectionParameters(host, port, credentials=credentials, ssl_options=tls)
    with refusing(pika.exceptions.AMQPConnectionError, OSError):
        return pika.BlockingConnection(parameters)


def over_amqp(way, body):
    with connect_amqp(way) as connection:
        channel = connection.channel()
        name = channel.queue_declare("", exclusive=True).method.queue
        channel.basic_publish("", name, body)
        return next(channel.consume(name, inactivity_timeout=PATIENCE_SECONDS))[2]


def over_amqp10(way, body):
    (host, port), login = way.address("amqp"), "EXTERNAL" if way.identity else "ANONYMOUS"
    with refusing(OSError, Refused):
        dialled = socket.create_connection((host, port))
        dialled = (
            way.context().wrap_socket(dialled, server_hostname=host) if way.trusting else dialled
        )
        peer = Peer(dialled, login=(way.user, way.password) if way.user else login)
    with peer:
        receiver = peer.receiver(dynamic=True)
        peer.send(receiver.remote_source.address, durable(body))
        return peer.take(receiver).body


def over_mqtt(way, body, transport="tcp"):
    client = paho.Client(
        paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, transport=transport
    )
    if way.trusting:
        client.tls_set_context(way.context())
    if way.user:
        client.username_pw_set(way.user, way.password)
    answers = []
    client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.append(reason)
    client.on_message = lambda _client, _data, message: answers.append(message.payload)

    def next_answer():
        wait_until(lambda: client.loop(0.01) or answers, "MQTT answers", pause=lambda _: None)
        if not answers:
            raise ConnectionError("the broker hung up")
        return answers.pop()

    with refusing(OSError):
        client.connect(*way.address("mqtt" if transport == "tcp" else "http"))
        if (reason := next_answer()).is_failure:
            raise RefusedError(reason)
    client.subscribe("echo")
    client.publish("echo", body)
    answer = next_answer()
    client.disconnect()
    return answer


def over_mqtt_websocket(way, body):
    return over_mqtt(way, body, "websockets")


class _Frames(stomp.ConnectionListener):
    def __init__(self):
        self.queue = queue.SimpleQueue()
        self.on_connected = self.on_message = self.on_error = self.queue.put

    def on_disconnected(self):
        self.queue.put(None)


def over_stomp(way, body):
    addresses, frames = [way.address("stomp")], _Frames()
    client = stomp.Connection12(addresses, auto_decode=False, reconnect_attempts_max=1)
    if way.trusting:
        own = {"cert_file": way.identity.cert, "key_file": way.identity.key} if way.identity else {}
        client.set_ssl(addresses, ca_certs=str(way.trusting.cert), **own)
    client.set_listener("frames", frames)
    try:
        with refusing(stomp.exception.StompException, OSError):
            client.connect(way.user, way.password)
        answer = frames.queue.get(timeout=PATIENCE_SECONDS)
        if not answer or answer.cmd != "CONNECTED":
            raise RefusedError(answer)
        client.subscribe("/topic/echo", id="1")
        client.send("/topic/echo", body)
        answer = frames.queue.get(timeout=PATIENCE_SECONDS)
        client.disconnect()
        return answer.body
    finally:
        # After a TLS alert, its thread would spin for the rest of the run.
        client.transport.running = False


def in_url(host):
    return f"[{host}]" if ":" in host else host


def open_websocket(way, path="/ws", **options):
    host, port = way.address("http")
    return websocket.create_connection(
        f"{'wss' if way.trusting else 'ws'}://{in_url(host)}:{port}{path}",
        timeout=PATIENCE_SECONDS,
        sslopt={"context": way.context()} if way.trusting else None,
        skip_utf8_validation=True,
        http_no_proxy=["*"],
        **options,
    )


def connect_stomp_websocket(way, headers="", **options):
    headers += f"login:{way.user}\npasscode:{way.password}\n" if way.user else ""
    with refusing(websocket.WebSocketException, OSError):
        client = open_websocket(way, **options)
        client.send(STOMP_CONNECT.format(headers))
        _, answer = client.recv_data()
    if not answer.startswith(b"CONNECTED\n"):
        raise RefusedError(answer)
    return client


def stomp_send(body):
    return b"SEND\ndestination:/topic/echo\ncontent-length:%d\n\n%b\0" % (len(body), body)


def subscribe_to_echo(client):
    client.send("SUBSCRIBE\nid:1\ndestination:/topic/echo\n\n\0")
    return client


def body_of(frame):
    return frame.partition(b"\n\n")[2].removesuffix(b"\0")


def over_stomp_websocket(way, body, **options):
    with contextlib.closing(subscribe_to_echo(connect_stomp_websocket(way, **options))) as client:
        client.send_binary(stomp_send(body))
        return body_of(client.recv_data()[1])


def over_openwire(way, body):
    def tls_factory(java):
        own = way.identity
        files = [own.cert.read_bytes(), own.key_der()] if own else [None, None]
        return java.call("bridge.Tls", "factory", way.trusting.cert.read_bytes(), *files)

    scheme, factory = ("ssl", tls_factory) if way.trusting else ("tcp", plain_factory)
    host, port = way.address("openwire")
    with refusing(JavaError):
        client = Jms(f"{scheme}://{in_url(host)}:{port}", way.user, way.password, factory=factory)
    with client:
        client.listen("topic://echo")
        client.send("topic://echo", body)
        return client.receive().body


def over_redis(way, body):
    options = {"username": way.user, "password": way.password, "retry": Retry(NoBackoff(), 0)}
    if way.trusting:
        options |= {"ssl": True, "ssl_ca_certs": way.trusting.cert}
    if way.identity:
        options |= {"ssl_certfile": way.identity.cert, "ssl_keyfile": way.identity.key}
    with redis.Redis(*way.address("redis"), **options) as client, client.pubsub() as subscriber:
        with refusing(redis.RedisError):
            client.ping()
        subscriber.subscribe("echo")
        assert subscriber.get_message(timeout=PATIENCE_SECONDS)["type"] == "subscribe"
        client.publish("echo", body)
        return subscriber.get_message(timeout=PATIENCE_SECONDS)["data"]


def over_kafka(way, body):
    """Request by request, because a whole client would go on to the address that it is told."""
    host, port = way.address("kafka")
    with refusing(OSError):
        dialled = socket.create_connection((host, port), PATIENCE_SECONDS)
        if way.trusting:
            dialled = way.context().wrap_socket(dialled, server_hostname=host)
        with Wire(dialled) as wire:
            if way.user and error_of(answer := wire.log_in(way.user, way.password)) != OK:
                raise RefusedError(answer)
            wire.describe("echo", creating=True)
            return records_in(wire.fetch("echo", wire.append("echo", body)))[0].value


def xmpp_login(way):
    """It has no login without a name. No password means the mechanism EXTERNAL."""
    if way.identity and not way.user:
        return "certified", None
    return (way.user, way.password) if way.user else ("guest", "guest")


def over_xmpp(way, body, *, starttls=False):
    address = (replace(way, trusting=None) if starttls else way).address("xmpp")
    with refusing(OSError):
        tls = way.trusting and way.context()
        session = Session(address, *xmpp_login(way), tls=tls, starttls=starttls and bool(tls))
    with Xmpp(way.broker, session) as client:
        client.subscribe(Queue("echo"))
        client.send(Queue("echo"), Message(body))
        return client.receive().body


def over_xmpp_starttls(way, body):
    return over_xmpp(way, body, starttls=True)


def over_xmpp_websocket(way, body, **options):
    """By hand, because slixmpp has no WebSocket. Each message must be one whole element."""
    (user, password), text = xmpp_login(way), base64.b64encode(body).decode()
    plain = base64.b64encode(f"\0{user}\0{password}".encode()).decode()
    mechanism, data = ("EXTERNAL", "=") if password is None else ("PLAIN", plain)
    opening = f"<open xmlns='{XMPP_FRAMING}' to='{xmpp.DOMAIN}' version='1.0'/>"

    def exchange(xml, *names):
        client.send(xml)
        for name in names:
            if xmpp.name_of(answer := fromstring(client.recv())) != name:
                raise RefusedError(xmpp.xml_of(answer))
        return answer

    with refusing(websocket.WebSocketException, OSError):
        client = open_websocket(way, "/xmpp", subprotocols=["xmpp"], **options)
    with contextlib.closing(client):
        with refusing(websocket.WebSocketException, OSError):
            exchange(opening, "open", "features")
            exchange(f"<auth xmlns='{xmpp.SASL}' mechanism='{mechanism}'>{data}</auth>", "success")
        exchange(opening, "open", "features")
        bind = f"<iq xmlns='jabber:client' type='set' id='1'><bind xmlns='{xmpp.BIND}'/></iq>"
        own = exchange(bind, "iq").findtext(".//{*}jid")
        # A headline is not kept for the next session.
        attributes = f"xmlns='jabber:client' type='headline' to='{own}'"
        echo = f"<message {attributes}><body>{text}</body></message>"
        return base64.b64decode(xmpp.body_of(exchange(echo, "message")))


WEBSOCKET_CLIENTS = [over_mqtt_websocket, over_stomp_websocket, over_xmpp_websocket]
XMPP_CLIENTS = [over_xmpp, over_xmpp_websocket]
CLIENTS = [
    over_amqp,
    over_amqp10,
    over_mqtt,
    over_stomp,
    over_openwire,
    over_redis,
    over_kafka,
    over_xmpp,
    *WEBSOCKET_CLIENTS,
]
TLS_CLIENTS = [*CLIENTS, over_xmpp_starttls]


def gets_in(client, way, **options):
    try:
        assert client(way, b"hello", **options) == b"hello"
    except RefusedError:
        return False
    return True


def is_hung_up(connection):
    """Reads to the end, and fails if there is none within the socket's timeout."""
    with contextlib.suppress(ConnectionError):
        while connection.recv(1 << 16):
            pass
    return True
