"""Becomes `tests/conftest.py` in paho's suite, which would start a broker of its own.

The "embedded broker" is the one on the port that the variable names. The suite names no user, so
each of its clients is given the one who may not subscribe to `test/nosubscribe`.
"""

import os
import sys
from unittest.mock import MagicMock

from paho.mqtt.client import Client

mqtt = MagicMock()
listening_socket = mqtt.brokers.listeners.TCPListeners.server.socket
listening_socket.getsockname.return_value = ("127.0.0.1", int(os.environ["MQTT_PORT"]))
sys.modules |= {"mqtt": mqtt, "mqtt.brokers": mqtt.brokers}

make_client = Client.__init__


def make_client_with_login(client, *arguments, **options):
    make_client(client, *arguments, **options)
    client.username_pw_set(os.environ["MQTT_USER"], os.environ["MQTT_PASSWORD"])


Client.__init__ = make_client_with_login
