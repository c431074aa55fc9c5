"""RabbitMQ's tutorial patterns in other languages. Each program holds its own assertions."""

import subprocess

import pytest

from support import ROOT

BUILT = ROOT / "target/clients"
JAVA_CLASS_PATH = f"{BUILT}/java/classes:{BUILT}/java/dependency/*"
PROGRAMS = {
    "amqplib": ["node", ROOT / "tests/clients/node/tutorials.js"],
    "java": ["java", "-XX:TieredStopAtLevel=1", "-cp", JAVA_CLASS_PATH, "tutorials.Tutorials"],
    "amqp091-go": [BUILT / "go-tutorials"],
}
PATTERNS = [
    "hello",
    "work-queues",
    "publish-subscribe",
    "routing",
    "topics",
    "rpc",
    "publisher-confirms",
]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("client", PROGRAMS)
def test_tutorial(url, client, pattern):
    command = [*PROGRAMS[client], url, pattern]
    result = subprocess.run(command, capture_output=True, text=True, timeout=45, check=False)

    assert (result.returncode, result.stdout) == (0, f"passed {pattern}\n"), result.stderr
