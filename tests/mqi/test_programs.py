"""C programs under valgrind, and JMS at the other end."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest

from support.broker import ROOT
from support.client import drain, texts
from support.features import declare_with, texts_and_reasons
from support.jms.jvm import JAKARTA, java_command
from support.mqi.calls import MQ, Properties
from support.mqi.library import compile_program
from support.waiting import PATIENCE_SECONDS

VALGRIND = [
    "valgrind",
    "--quiet",
    "--error-exitcode=99",
    "--leak-check=full",
    "--errors-for-leak-kinds=definite,indirect,possible",
    # Reading it takes longer than the run.
    "--read-inline-info=no",
]


def run_clean(program):
    result = subprocess.run([*VALGRIND, program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.fixture(params=["ActiveMQ", "Qpid JMS"])
def jms(request, broker):
    """Starts mqi/Peer.java, and returns a function that waits for its lines."""
    url = {
        "ActiveMQ": f"tcp://127.0.0.1:{broker.openwire_port}",
        "Qpid JMS": f"amqp://127.0.0.1:{broker.amqp_port}",
    }[request.param]

    def start(*arguments):
        command = java_command(JAKARTA, "mqi.Peer", url, *arguments)
        peer = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(peer.kill)
        return lambda: peer.communicate(timeout=PATIENCE_SECONDS)[0].splitlines()

    with contextlib.ExitStack() as stack:
        yield start


def test_the_teller_asks_jms_under_syncpoint_and_backs_poison_out(mq, channel, home, jms):
    declare_with(channel, "ORDERS", delivery_limit=2)
    for name in ["QUOTES", "PRICED"]:
        declare_with(channel, name)
    mq.open("ORDERS", MQ.OO_OUTPUT).put_each("tea", b"poison", "crème")
    responder = jms("answer", "QUOTES", 2)

    lines = run_clean(compile_program(home, ROOT / "examples/mqi/teller.c"))

    prices = ["tea costs 7 €", "crème costs 7 €"]
    backouts = [f"unreadable, backout count {count}" for count in range(3)]
    assert lines == [prices[0], *backouts, prices[1]]
    assert texts(drain(channel, "PRICED")) == prices
    assert texts_and_reasons(drain(channel, "DLQ")) == [("poison", "delivery_limit")]
    assert [bool(re.fullmatch("ID:[0-9a-f]{48} teller", it)) for it in responder()] == [True, True]


def test_the_teller_names_its_reason_when_it_cannot_connect(home, environment):
    environment("MQSERVER", "no channel")
    teller = compile_program(home, ROOT / "examples/mqi/teller.c", "mqm_r")

    result = subprocess.run([teller], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == "MQCONN ended with 2012 MQRC_ENVIRONMENT_ERROR\n"


def test_a_jms_request_is_answered(mq, queue, jms):
    requester, properties = jms("ask", queue.name, 2), Properties(mq)

    for number in range(2):
        gmo = {"MsgHandle": properties.handle}
        wait = 1000 * PATIENCE_SECONDS
        request = queue.get(MQ.GMO_SYNCPOINT, wait=wait, CorrelId=f"order-{number}", gmo=gmo)
        assert request.text == f"Grüße {number}"
        assert request.md.pick("Format", "MsgType", "Persistence") == ("MQSTR", MQ.MT_REQUEST, 1)
        pmo = {"NewMsgHandle": properties.handle}
        mq.put_once(request.md.ReplyToQ, "€€", MQ.PMO_SYNCPOINT, CorrelId=request.md.MsgId, pmo=pmo)
        mq.commit()

    assert requester() == ["true 2 40", "true 2 41"]


def test_no_call_goes_beyond_what_it_is_given(connect, channel, home):
    declare_with(channel, "BOUNDARY")
    program = compile_program(home, Path(__file__).with_name("boundary.c"), "mqic_r")

    assert run_clean(program) == ["hel of 5"] * 4


def test_a_thread_that_is_signalled_cancelled_and_ended_holds_nothing_up(connect, channel, home):
    declare_with(channel, "THREADS")
    program = compile_program(home, Path(__file__).with_name("threads.c"), "mqm_r")

    lines = subprocess.check_output([program], text=True, timeout=PATIENCE_SECONDS).splitlines()
    assert lines == [f"the handler got {MQ.RC_CALL_IN_PROGRESS}", "cancelled", "backout count 1"]
