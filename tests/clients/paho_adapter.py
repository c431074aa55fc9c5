"""Becomes `tests/conftest.py` in paho's suite, which would start a broker of its own.

The "embedded broker" is the one on the port that the variable names.
"""

import os
import sys
from unittest.mock import MagicMock

mqtt = MagicMock()
listening_socket = mqtt.brokers.listeners.TCPListeners.server.socket
listening_socket.getsockname.return_value = ("127.0.0.1", int(os.environ["MQTT_PORT"]))
sys.modules |= {"mqtt": mqtt, "mqtt.brokers": mqtt.brokers}
