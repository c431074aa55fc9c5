"""The examples of the crate mqi 0.4.1, as they are published."""

import contextlib
import os
import re
import signal
import subprocess

import pytest

from support.client import unique
from support.features import declare_with
from support.mqi.calls import MQ, Properties
from support.mqi.library import constants
from support.suites import INSTALLED
from support.waiting import PATIENCE_SECONDS, wait_until

EXAMPLES = INSTALLED / "mqi/target/debug/examples"
BINDINGS = INSTALLED / "mqi/sources/libmqm-sys/src/pregen/x86_64-linux"


@pytest.fixture(autouse=True)
def only_on_request(pytestconfig):
    if not pytestconfig.getoption("mqi_crate"):
        pytest.skip("needs --mqi-crate, which scripts/test-long gives")


@pytest.fixture
def start(home, broker):
    """Those that take arguments connect by an MQCD and an MQCSP, and the others by MQSERVER."""
    server = f"DEV.APP.SVRCONN/TCP/localhost({broker.amqp_port})"
    connecting = ["--connect-queue-manager=QM1", f"--mqserver={server}"]

    def start(name, *arguments):
        environment = {"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": f"{home}/lib64"}
        if arguments:
            arguments = [*connecting, "--username=guest", "--password=guest", *arguments]
        else:
            environment["MQSERVER"] = server
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen([EXAMPLES / name, *arguments], env=environment, **pipes)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with contextlib.ExitStack() as stack:
        yield start


def output_of(process, stdin=""):
    output, _ = process.communicate(stdin, timeout=PATIENCE_SECONDS)
    assert process.returncode == 0
    return output


def interrupt(process):
    process.send_signal(signal.SIGINT)
    return output_of(process)


def test_readme(start, channel):
    declare_with(channel, "DEV.QUEUE.1")

    assert output_of(start("readme")) == "received: Hello from Rust\n"


def test_dlopen(start, mq, channel):
    declare_with(channel, "TEST")
    output_of(start("dlopen"))

    got = mq.open("TEST").get()
    assert (got.text, got.md.PutApplName) == ("test", "dlopen2_example")


def test_open_put(start, queue):
    output_of(start("open_put", f"--queue={queue.name}"), "hello")

    assert queue.texts() == ["hello"]


def test_subscribe_managed_with_open_put(start, api):
    topic = unique("topic")
    subscriber = start("subscribe_managed", f"--topic={topic}/#")
    wait_until(lambda: topic in str(api.get("bindings")), "it has subscribed")
    output_of(start("open_put", f"--topic={topic}/news"), "hi")

    assert subscriber.stdout.readline() == "[104, 105]\n"
    interrupt(subscriber)


def test_request_reply_with_ping_server(start, channel):
    declare_with(channel, "PING")
    server = start("ping_server", "--queue=PING")
    requester = start(
        "request_reply", "--queue=PING", "--reply-to-queue=SYSTEM.DEFAULT.MODEL.QUEUE"
    )

    assert output_of(requester, "anybody there?") == "anybody there?"
    interrupt(server)


def test_forward(start, mq, new_queue):
    source, target, properties = new_queue(), new_queue(), Properties(mq)
    properties.set("region", MQ.TYPE_STRING, b"eu")
    put = source.put("onward", pmo={"NewMsgHandle": properties.handle})
    arguments = [f"--source-queue={source.name}", f"--queue={target.name}", "--context=all"]

    output_of(start("forward", *arguments, "--dry-run"))
    assert (source.depth(), target.depth()) == (1, 0)
    output_of(start("forward", *arguments))
    got = target.get(gmo={"MsgHandle": properties.handle})
    assert got.md.pick("MsgId", "PutApplName") == put.pick("MsgId", "PutApplName")
    assert (got.text, properties.get("region")[2], source.depth()) == ("onward", b"eu", 0)


def test_our_constants_and_layouts_are_those_that_the_crate_has(home):
    source = (BINDINGS / "mqi.rs").read_text()
    numbers = re.findall(r"pub const MQ(\w+): \w+ = (-?\d+);", source)
    theirs = {name: int(value) for name, value in numbers if "CURRENT_" not in name}
    ours = {name: value for name, value in vars(constants()).items() if name in theirs}
    assert len(ours) > 450
    assert ours == {name: theirs[name] for name in ours}

    headers = "".join(path.read_text() for path in home.glob("include/*.h"))
    bodies = dict(re.findall(r"struct tag(\w+) \{(.*?)\}", headers, re.DOTALL))
    assert len(bodies) > 15
    claims = []
    for kind, body in bodies.items():
        fields = re.findall(r"(\w+)(?:\[\d+\])?;", body)
        their_body = re.search(rf"pub struct {kind} \{{(.*?)\n\}}", source, re.DOTALL)[1]
        assert fields == re.findall(r"pub (\w+):", their_body)[: len(fields)]
        if version := getattr(constants(), f"{kind[2:]}_CURRENT_VERSION", None):
            size = theirs[f"{kind[2:]}_LENGTH_{version}"]
            claims.append(f'_Static_assert(sizeof({kind}) == {size}, "{kind}");')
    command = ["cc", "-fsyntax-only", "-include", f"{home}/include/cmqxc.h", "-xc", "-"]
    subprocess.run(command, input="\n".join(claims), text=True, check=True)
