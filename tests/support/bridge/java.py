"""Calling Java. A process starts one JVM when it first needs it, and keeps it."""

import atexit
import functools
import socket
import subprocess
import tempfile

from support.bridge.values import Handle, decode, encode
from support.jms.jvm import JAKARTA, java_command
from support.waiting import PATIENCE_SECONDS


class JavaError(Exception):
    """Its arguments are a Java exception and its causes, each as `CLASS: MESSAGE`."""


class Java:
    """One thread of the JVM, and the objects that it has returned."""

    def __init__(self):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(PATIENCE_SECONDS)
        self._socket.connect(_address_of_jvm())
        self._answers = self._socket.makefile("rb")

    def new(self, class_name, *arguments):
        return self.call(class_name, "new", *arguments)

    def call(self, target, method, *arguments):
        """The target is an object, or the name of a class. A `long` must be given as a `Long`."""
        self._socket.sendall(encode([target, method, *arguments]))
        result, exceptions = decode(self._answers, functools.partial(JavaObject, java=self))
        if exceptions:
            raise JavaError(*exceptions)
        return result

    def close(self):
        self._answers.close()
        self._socket.close()


class JavaObject(Handle):
    """Has the public methods of the object that it stands for."""

    def __new__(cls, number, *, java):
        self = super().__new__(cls, number)
        self._java = java
        return self

    def __bool__(self):
        return True

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(self._java.call, self, method)


@functools.cache
def _address_of_jvm():
    folder = tempfile.TemporaryDirectory(prefix="waybill-bridge-")
    atexit.register(folder.cleanup)
    address = f"{folder.name}/socket"
    command = java_command(JAKARTA, "bridge.Bridge", address)
    # It halts when its input ends, so it outlives this process by no more than a moment.
    jvm = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(jvm.communicate)
    assert jvm.stdout.readline() == b"ready\n"
    return address
