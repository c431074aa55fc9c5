"""Users, and their connections on each protocol."""

import base64
import contextlib
import hashlib
import os
from typing import NamedTuple
from urllib.parse import quote

import pytest
from pika.exceptions import ConnectionClosedByBroker

from support import resp, xmpp
from support.api import Api
from support.bridge.java import JavaError
from support.bridge.jms import Jms, url_of
from support.broker import LOOPBACK
from support.client import connect, unique
from support.kafka_wire import OK, Wire, error_of
from support.mqtt.raw import RawClient
from support.mqtt.wire import V5
from support.proton import Peer, Refused
from support.stomp import RawStomp
from support.waiting import wait_until

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
NOTHING = dict.fromkeys(EVERYTHING, "")


class RefusedError(Exception):
    """The broker has said no, in its protocol's way."""


class User(NamedTuple):
    broker: object
    name: str
    password: str

    def api(self):
        return Api(self.broker, self.name, self.password)

    def amqp(self, vhost="/"):
        name, password, vhost = (quote(it, safe="") for it in (self.name, self.password, vhost))
        return connect(f"amqp://{name}:{password}@{LOOPBACK}:{self.broker.amqp_port}/{vhost}")

    @contextlib.contextmanager
    def amqp10(self, vhost="/", **options):
        login = {"login": (self.name, self.password), "hostname": f"vhost:{vhost}"}
        try:
            with Peer(self.broker, **login, **options) as peer:
                yield peer
        except Refused as error:
            if error.condition == "amqp:unauthorized-access":
                raise RefusedError(error) from error
            raise

    @contextlib.contextmanager
    def mqtt(self, client_id=None, *, vhost="/", version=V5, **options):
        client = RawClient((LOOPBACK, self.broker.mqtt_port), version)
        with contextlib.closing(client):
            login = {"user": self.qualified(vhost), "password": self.password}
            client.connack = client.connect(client_id or unique("c"), **login, **options)
            if client.connack.code != 0:
                raise RefusedError(client.connack.code)
            yield client

    @contextlib.contextmanager
    def stomp(self, vhost="/"):
        with contextlib.closing(Stomp(self.broker)) as client:
            login = {"login": self.name, "passcode": self.password, "host": vhost}
            client.call("CONNECT", **{"accept-version": "1.2"}, **login)
            yield client

    @contextlib.contextmanager
    def jms(self, vhost="/", **options):
        try:
            with Jms(
                url_of(self.broker), self.qualified(vhost), self.password, **options
            ) as client:
                yield client
        except JavaError as error:
            if error.args[0].startswith("jakarta.jms.JMSSecurityException"):
                raise RefusedError(error) from error
            raise

    def redis(self, vhost="/"):
        login = {"username": self.qualified(vhost), "password": self.password}
        return resp.connect(self.broker, single_connection_client=True, **login)

    @contextlib.contextmanager
    def kafka(self, vhost="/"):
        with Wire(self.broker) as wire:
            if error_of(answer := wire.log_in(self.qualified(vhost), self.password)) != OK:
                raise RefusedError(answer.error_message)
            yield wire

    @contextlib.contextmanager
    def xmpp(self):
        with xmpp.Stream(self.broker.xmpp_port) as stream:
            stream.open()
            if xmpp.name_of(answer := stream.authenticate(self.name, self.password)) != "success":
                raise RefusedError(xmpp.condition_of(answer), answer.findtext("{*}text"))
            stream.open()
            yield stream.bind()

    def qualified(self, vhost):
        return self.name if vhost == "/" else f"{vhost}:{self.name}"


class Stomp(RawStomp):
    def call(self, verb, body="", **headers):
        """Waits for the frame's receipt."""
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        self.write(f"{verb}\nreceipt:r\n{lines}\n{body}\0")
        while (frame := self.next_frame()).startswith("MESSAGE"):
            pass
        if frame.startswith("ERROR"):
            raise RefusedError(frame)

    def next_frame(self):
        return b"".join(iter(self._next_byte, b"\0")).decode().lstrip("\n")

    def _next_byte(self):
        byte = self.input.read(1)
        assert byte, "the broker has closed the connection"
        return byte


def add_user(broker, name=None, *, tags="", vhost="/", password="secret", **permission):
    """With all permissions, but for those that are given. With no `vhost`, it has none."""
    api, name = Api(broker), name or unique("user")
    api.put("users", name, password=password, tags=tags)
    if vhost:
        api.put("permissions", vhost, name, **EVERYTHING | permission)
    return User(broker, name, password)


def allow_topics(user, *, write=".*", read=".*"):
    fields = {"exchange": "amq.topic", "write": write, "read": read}
    Api(user.broker).put("topic-permissions", "/", user.name, **fields)


def guest(broker):
    return User(broker, "guest", "guest")


def rabbitmq_hash(password, algorithm="sha256"):
    salt = os.urandom(4)
    return base64.b64encode(
        salt + hashlib.new(algorithm, salt + password.encode()).digest()
    ).decode()


def status_of_login(user):
    return user.api().send("GET", "/api/whoami").status_code


def expect_close(connection, code, phrase):
    """For a pika connection."""
    with pytest.raises(ConnectionClosedByBroker) as caught:
        wait_until(lambda: False, "the broker closes it", pause=connection.process_data_events)
    assert caught.value.reply_code == code
    assert phrase in caught.value.reply_text
