"""A method for each call. Any reason code is raised, unless it is the expected `warning`."""

import contextlib
from typing import NamedTuple

import pytest

from support.mqi.library import constants, load

MQ = constants()
INPUT_AND_OUTPUT = MQ.OO_INPUT_SHARED | MQ.OO_OUTPUT
ANYTHING = INPUT_AND_OUTPUT | MQ.OO_BROWSE | MQ.OO_INQUIRE
TEXT = "MQSTR   "


class MqError(Exception):
    pass


@contextlib.contextmanager
def fails(reason, words=""):
    with pytest.raises(MqError) as caught:
        yield
    completion, actual, cause = caught.value.args
    assert (completion, actual) == (MQ.CC_FAILED, reason), cause
    assert words in cause


def new(kind, *value):
    return load()[0].new(kind, *value)


def call(name, *arguments, warning=0):
    ffi, library, _ = load()
    completion, reason = new("PMQLONG"), new("PMQLONG")
    pointers = [it.pointer if isinstance(it, Structure) else it for it in arguments]
    getattr(library, name)(*pointers, completion, reason)
    if (completion[0], reason[0]) != (MQ.CC_WARNING if warning else MQ.CC_OK, warning):
        raise MqError(completion[0], reason[0], ffi.string(library.WaybillLastCause()).decode())


class Structure:
    """The latest version. Characters are `str` without their padding, and bytes are `bytes`."""

    def __init__(self, kind, **fields):
        ffi, _, defaults = load()
        self.pointer = new(f"{kind} *", getattr(defaults, f"default_{kind}"))
        self._kept = []
        if kind != "MQCHARV":
            self.pointer.Version = getattr(MQ, f"{kind[2:]}_CURRENT_VERSION")
        for name, value in fields.items():
            field = getattr(self.pointer, name)
            value = value.encode() if isinstance(value, str) else value
            if isinstance(value, Structure):
                self._kept.append(value)
                setattr(self.pointer, name, value.pointer)
            elif not isinstance(value, bytes):
                setattr(self.pointer, name, value)
            elif ffi.typeof(field).kind == "array":
                ffi.buffer(field)[:] = value.ljust(len(field), b"\0")
            elif ffi.typeof(field).kind == "struct":
                field.VSPtr, field.VSLength = self._keep(value), len(value)
                field.VSBufSize = len(value)
            else:
                setattr(self.pointer, name, self._keep(value))
                setattr(self.pointer, name.replace("Ptr", "Length"), len(value))

    def _keep(self, value):
        self._kept.append(new("char[]", value))
        return self._kept[-1]

    def __getattr__(self, name):
        ffi, field = load()[0], getattr(self.pointer, name)
        if not isinstance(field, ffi.CData):
            return field
        if ffi.typeof(field).kind == "struct":
            return ffi.buffer(field.VSPtr, min(field.VSLength, field.VSBufSize))[:].decode()
        content = ffi.buffer(field)[:]
        return content.decode().rstrip("\0 ") if ffi.typeof(field).item.cname == "char" else content

    def pick(self, *names):
        return tuple(getattr(self, name) for name in names)


class Got(NamedTuple):
    body: bytes
    length: int
    md: Structure
    gmo: Structure

    @property
    def text(self):
        return self.body.decode()


class Connection:
    def __init__(self, name="", *, warning=0, Options=MQ.CNO_HANDLE_SHARE_BLOCK, **cno):
        handle = new("PMQHCONN")
        self.cno = Structure("MQCNO", Options=Options, **cno)
        call("MQCONNX", name.encode(), self.cno, handle, warning=warning)
        self.handle = handle[0]

    def call(self, name, *arguments, **options):
        call(name, self.handle, *arguments, **options)

    def open(self, name, options=ANYTHING, **od):
        handle, od = new("PMQHOBJ"), Structure("MQOD", ObjectName=name, **od)
        self.call("MQOPEN", od, options, handle)
        return Object(self, handle[0], od)

    def open_topic(self, topic):
        return self.open("", MQ.OO_OUTPUT, ObjectType=MQ.OT_TOPIC, ObjectString=topic)

    def subscribe(self, options, topic="", **sd):
        """Returns the queue and the subscription."""
        sd = Structure("MQSD", Options=options, ObjectString=topic, **sd)
        handles = new("PMQHOBJ"), new("PMQHOBJ")
        self.call("MQSUB", sd, *handles)
        return [Object(self, handle[0], sd) for handle in handles]

    def put_once(self, name, body, options=0, **others):
        return self.put("MQPUT1", Structure("MQOD", ObjectName=name), body, options, **others)

    def put(self, verb, target, body, options, *, pmo=None, warning=0, **md):
        """A `str` is put as text. Returns the descriptor."""
        if isinstance(body, str):
            body, md = body.encode(), {"Format": TEXT, **md}
        md, pmo = Structure("MQMD", **md), Structure("MQPMO", Options=options, **(pmo or {}))
        self.call(verb, target, md, pmo, len(body), body, warning=warning)
        return md

    def commit(self):
        self.call("MQCMIT")

    def back_out(self):
        self.call("MQBACK")

    def disconnect(self, **options):
        call("MQDISC", new("PMQHCONN", self.handle), **options)


class Object:
    def __init__(self, connection, handle, descriptor):
        self.connection, self.handle, self.descriptor = connection, handle, descriptor

    @property
    def name(self):
        return self.descriptor.ObjectName

    def put(self, body, options=0, **others):
        return self.connection.put("MQPUT", self.handle, body, options, **others)

    def put_each(self, *bodies, **others):
        return [self.put(body, **others) for body in bodies]

    def get(self, options=0, *, room=1024, wait=None, gmo=None, warning=0, **md):
        options |= 0 if wait is None else MQ.GMO_WAIT
        gmo = Structure("MQGMO", Options=options, WaitInterval=wait or 0, **(gmo or {}))
        md, buffer, length = Structure("MQMD", **md), new("char[]", room), new("PMQLONG")
        self.connection.call("MQGET", self.handle, md, gmo, room, buffer, length, warning=warning)
        return Got(load()[0].buffer(buffer)[: min(room, length[0])], length[0], md, gmo)

    def texts(self, options=0, **others):
        """Gets until there is no message."""
        texts = []

        def get_all():
            while True:
                texts.append(self.get(options, **others).text)

        with fails(MQ.RC_NO_MSG_AVAILABLE):
            get_all()
        return texts

    def inquire(self, *selectors, room=None, warning=0):
        """Returns the numbers, and then the names."""
        count = sum(selector <= MQ.IA_LAST for selector in selectors)
        size = 48 * (len(selectors) - count)
        count = count if room is None else room
        numbers, text = new("MQLONG[]", count), new("char[]", size)
        arguments = len(selectors), selectors, count, numbers, size, text
        self.connection.call("MQINQ", self.handle, *arguments, warning=warning)
        return [*numbers, *load()[0].buffer(text)[:].decode().split()]

    def depth(self):
        return self.inquire(MQ.IA_CURRENT_Q_DEPTH)[0]

    def close(self, options=0, **others):
        self.connection.call("MQCLOSE", new("PMQHOBJ", self.handle), options, **others)


class Properties:
    """A message handle."""

    def __init__(self, connection):
        handle = new("PMQHMSG")
        connection.call("MQCRTMH", Structure("MQCMHO"), handle)
        self.connection, self.handle = connection, handle[0]

    def call(self, verb, options, name, *arguments, **others):
        name = new("char[]", name.encode())
        text = Structure("MQCHARV", VSPtr=name, VSLength=MQ.VS_NULL_TERMINATED)
        self.connection.call(verb, self.handle, options, text, *arguments, **others)

    def set(self, name, kind, value):
        self.call("MQSETMP", Structure("MQSMPO"), name, Structure("MQPD"), kind, len(value), value)

    def get(self, name, options=0, *, kind=0, room=64):
        """Returns its name, its type and its bytes."""
        impo = Structure("MQIMPO", Options=options, ReturnedName=" " * 64)
        kind, value, length = new("PMQLONG", kind), new("char[]", room), new("PMQLONG")
        self.call("MQINQMP", impo, name, Structure("MQPD"), kind, room, value, length)
        return impo.ReturnedName, kind[0], load()[0].buffer(value)[: length[0]]

    def remove(self, name, **options):
        self.call("MQDLTMP", Structure("MQDMPO"), name, **options)

    def delete(self):
        self.connection.call("MQDLTMH", new("PMQHMSG", self.handle), Structure("MQDMHO"))
