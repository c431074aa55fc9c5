"""A reader's terminal: bash, with the usual ports, in a network that has only loopback."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from support.broker import BINARY, environment
from support.isolated import new_network
from support.waiting import PATIENCE_SECONDS, wait_until


class Terminal:
    """Any command that fails, fails the test. Whatever it has started ends with its `with`."""

    def __init__(self, folder):
        self.folder = folder
        self._outputs = []
        self._programs = folder / "terminal/bin"
        self._programs.mkdir(parents=True)
        (self._programs / "waybill").symlink_to(BINARY)
        path = f"{self._programs}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables = environment({}) | {"PATH": path}
        self._bash = subprocess.Popen(
            [*new_network(), "bash", "-eu", "-o", "pipefail"],
            cwd=folder,
            env={name: value for name, value in variables.items() if "proxy" not in name.lower()},
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()
        for file in [*self._outputs, *self.folder.glob("*.log")]:
            print(f"--- {file.name}\n{file.read_text(errors='replace')[-5000:]}")

    @property
    def printed(self):
        """By every command so far, those in the background too."""
        return "".join(file.read_text(errors="replace") for file in self._outputs)

    def run(self, script, typed=""):
        """Returns its standard output. Variables and functions stay for the next."""
        step = self.folder / f"terminal/{len(self._outputs)}"
        source, stdin, stdout, done = files = [
            step.with_suffix(it) for it in (".sh", ".in", ".out", ".done")
        ]
        source.write_text(script)
        stdin.write_text(typed)
        stdout.touch()
        self._outputs.append(stdout)
        line = "source {} < {} >> {}; : > {}\n".format(*(shlex.quote(str(it)) for it in files))
        self._bash.stdin.write(line.encode())
        wait_until(
            lambda: done.exists() or self._bash.poll() is not None,
            f"this has ended:\n{script}",
            seconds=3 * PATIENCE_SECONDS,
        )
        assert done.exists(), f"this has failed:\n{script}"
        return stdout.read_text(errors="replace")

    def json(self, script):
        return json.loads(self.run(script))

    def api(self, path):
        return self.json(f"curl -sSf -u guest:guest 'http://127.0.0.1:15672/api/{path}'")

    def until(self, command):
        """Repeats it until it succeeds, and returns what it has printed that time."""
        return self.run(f'until last=$({command.strip()}\n); do sleep 0.02; done; echo "$last"')

    def await_printed(self, text):
        wait_until(lambda: text in self.printed, f"{text!r} is printed")

    def start(self, script):
        """As in a second terminal."""
        self.run(f"(\n{script}\n) &")

    def serve(self, script="waybill serve"):
        """Starts a script that ends in a broker, and waits until that is ready."""
        self.start(script)
        self.await_ready()

    def await_ready(self):
        """Fails at once if what was started last has ended."""
        self.run("until curl -sf 127.0.0.1:15672/health/ready; do kill -0 $!; sleep 0.02; done")

    def stop(self, data_dir="waybill-data"):
        self.run(f'kill "$(cat {data_dir}/lock)"')
        self.await_stopped()

    def await_stopped(self):
        """Of the last script that was started."""
        self.run("wait $! || true")

    def add_address(self, address):
        """A client that connects to it counts as another machine's."""
        self.run(f"ip address add {address}/32 dev lo")

    def add_program(self, name, command):
        (self._programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (self._programs / name).chmod(0o755)

    def python(self, code):
        return self.run("python -", typed=code)

    def receive_all(self, queue):
        return self.run(f"waybill receive {shlex.quote(queue)} --all").splitlines()
