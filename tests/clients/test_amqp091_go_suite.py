"""amqp091-go's own integration suite, compiled unmodified from its module."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support import ROOT

SUITE = ROOT / "target/clients/amqp091-go-suite"
FILES_THAT_NEED_A_BROKER = ["integration_test.go", "connection_test.go"]

SKIPPED = {"TestConnection_Close_WhenMemoryAlarmIsActive": "needs rabbitmqctl"}
PASSING_COUNT = 76

# Unless the product is called RabbitMQ, these pass at once and leave their connection open, for
# which the suite's goroutine check then fails the process.
ONLY_FOR_RABBITMQ = {
    "TestIntegrationRecoverNotImplemented",
    "TestRabbitMQQueueNackMultipleRequeue",
    "TestRabbitMQQueueTTLGet",
}


def case_names():
    command = ["go", "list", "-m", "-f", "{{.Dir}}", "github.com/rabbitmq/amqp091-go"]
    module = Path(
        subprocess.check_output(command, cwd=ROOT / "tests/clients/go", text=True).strip()
    )
    source = "\n".join((module / name).read_text() for name in FILES_THAT_NEED_A_BROKER)
    return re.findall(r"^func (Test\w+)\(\w+ \*testing\.T\)", source, re.MULTILINE)


def failure_of(case, url):
    """Runs one case in its own process, so that a panic takes no other with it."""
    result = subprocess.run(
        [SUITE, "-test.v", "-test.timeout=240s", f"-test.run=^{case}$"],
        env=os.environ | {"AMQP_URL": url},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    exited_well = result.returncode == 0 or case in ONLY_FOR_RABBITMQ
    return None if exited_well and f"--- PASS: {case} " in result.stdout else result.stdout[-3000:]


@pytest.mark.timeout(600)
def test_every_case_passes_but_the_listed_ones(url):
    cases = case_names()
    assert set(SKIPPED) <= set(cases)
    selected = [case for case in cases if case not in SKIPPED]

    failures = {case: output for case in selected if (output := failure_of(case, url))}

    assert not failures, "\n".join([f"failed: {', '.join(failures)}", *failures.values()])
    assert len(selected) == PASSING_COUNT
