"""JUnit's cases, many in one JVM."""

from collections import defaultdict

from support.jms.activemq import ActiveMq
from support.jms.jvm import JAKARTA, converse, java_command


def properties_of(broker):
    """What harness/Broker.java reads."""
    kind = "activemq" if isinstance(broker, ActiveMq) else "waybill"
    return {"broker.kind": kind, "broker.port": broker.openwire_port}


def run_junit(broker, *names, client=JAKARTA, answers=None, properties=None):
    """Insists that no case of these packages or classes fails, and returns how many have passed."""
    cases = defaultdict(list)
    properties = properties_of(broker) | (properties or {})

    converse(
        java_command(client, "harness.Runner", *names, properties=properties),
        {"ended": lambda case, status: cases[status].append(case)} | (answers or {}),
    )

    print({status: len(each) for status, each in cases.items()})
    passed = cases.pop("SUCCESSFUL", [])
    if isinstance(broker, ActiveMq):
        cases.pop("SKIPPED", None)
    assert not cases, "\n".join(f"{status} {case}" for status in cases for case in cases[status])
    assert passed
    return len(passed)
