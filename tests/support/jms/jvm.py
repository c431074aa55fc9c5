"""A Java program that asks the test for what only the test can do, as harness/Pytest.java says."""

import subprocess

from support.suites import INSTALLED

JAKARTA = "jms"
JAVAX = "jms-javax"

FLAGS = [
    # These programs are over before a better compiler or collector would pay.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xms128m",
    # Otherwise ActiveMQ's code looks up this machine's name, and binds a port on every interface.
    "-Dactivemq.idgenerator.hostname=localhost",
    "-Dactivemq.idgenerator.localport=1",
]


class Kill(Exception):
    """Raised by an answer, to end the program with `kill -9` where it is waiting for that."""


def java_command(build, main, *arguments, properties=None):
    folder = INSTALLED / build
    assert folder.exists(), f"{folder} is missing; tests/install.sh builds it"
    defined = [f"-D{name}={value}" for name, value in (properties or {}).items()]
    class_path = f"{folder}/classes:{folder}/dependency/*"
    return ["java", *FLAGS, *defined, "-cp", class_path, main, *map(str, arguments)]


def converse(command, answers):
    """Runs it to its end. `answers` has a function for the first word of each request."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as jvm:
        try:
            for line in jvm.stdout:
                if line.startswith("pytest:\t"):
                    _, request, *words = line.rstrip("\n").split("\t")
                    print(answers[request](*words) or "", file=jvm.stdin, flush=True)
                else:
                    print(line, end="")
            assert jvm.wait() == 0
        finally:
            jvm.kill()
