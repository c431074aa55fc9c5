"""The suites of aio-pika, kombu and py-amqp, run unmodified from their source packages."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest

from support import ROOT

UNPACKED = ROOT / "target/clients/python"


@dataclass
class Suite:
    package: str
    files: list[str]
    passing_count: int
    # By a word of the case's name, with the reason. These keep a run on the broker under test.
    deselected: dict[str, str]
    # The cases that skip themselves, with the reason.
    skipped: dict[str, str] = field(default_factory=dict)


SUITES = [
    Suite(
        "aio-pika",
        [
            "tests/test_amqp.py",
            "tests/test_amqp_robust.py",
            "tests/test_consumer_cancel_recovery.py",
            "tests/test_consumer_publish_errors.py",
            "tests/test_json_rpc.py",
            "tests/test_rpc.py",
            "tests/test_master.py",
            "tests/test_nowait.py",
        ],
        passing_count=700,
        deselected={"connection_refused": "dials port 9999"},
        skipped={
            "test_internal_exchange": "switched off by its authors",
            "test_channel_blocking_timeout": "switched off by its authors",
            "test_connection_close": "switched off by its authors",
            "test_consumer_timeout_restores_same_tag": "needs accept_consumer_cancel_ok",
        },
    ),
    Suite(
        "kombu",
        ["t/integration/test_py_amqp.py"],
        passing_count=30,
        deselected={"test_failed_": "dials port 12345", "Failover": "dials port 12345 first"},
    ),
    Suite(
        "amqp",
        ["t/integration/test_rmq.py"],
        passing_count=12,
        deselected={"tls": "needs TLS, and two of them dial a public site"},
    ),
]


def run(suite, url, report):
    address = urlsplit(url)
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    selection = " and ".join(f"not {word}" for word in suite.deselected)
    options = ["-q", "--tb=short", "--disable-warnings", "--timeout=60", "-o", "log_cli=false"]
    options.append(f"--junitxml={report}")
    return subprocess.run(
        [sys.executable, "-m", "pytest", *suite.files, "-k", selection, *options],
        cwd=UNPACKED / suite.package,
        env=inherited | {"RABBITMQ_HOST": address.hostname, "RABBITMQ_5672_TCP": str(address.port)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


@pytest.mark.timeout(900)
@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.package)
def test_every_case_passes_but_the_listed_ones(suite, url, tmp_path):
    report = tmp_path / "report.xml"

    result = run(suite, url, report)

    assert result.returncode == 0, result.stdout[-20_000:]
    cases = list(ElementTree.parse(report).iter("testcase"))
    skipped = [case.get("name") for case in cases if case.find("skipped") is not None]
    assert {name.partition("[")[0] for name in skipped} == set(suite.skipped)
    assert len(cases) - len(skipped) == suite.passing_count
