"""The command line, run against a broker as a script or a person would."""

import functools
import json
import os
import pty
import select
import subprocess
import termios

from support.broker import BINARY, environment
from support.waiting import PATIENCE_SECONDS, wait_until


class Waybill:
    """Calling it runs a subcommand, insists on its exit code, and returns its standard output."""

    def __init__(self, broker, login="", **variables):
        self.broker = broker
        url = f"http://{login}{broker.host}:{broker.http_port}"
        self.environment = environment({"url": url}) | {"TERM": "xterm", "NO_COLOR": ""} | variables

    def __call__(self, *arguments, **options):
        return self.run(*arguments, **options).stdout.decode()

    def logged_in(self, login):
        return Waybill(self.broker, f"{login}@")

    def run(self, *arguments, code=0, stdin=b""):
        process = self.start(*arguments, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(stdin, timeout=PATIENCE_SECONDS)
        assert process.returncode == code, (stdout, stderr)
        return subprocess.CompletedProcess(arguments, code, stdout, stderr.decode())

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options))

    def fails(self, code, *arguments, **options):
        return self.run(*arguments, code=code, **options).stderr

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [BINARY, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, **pipes | options)

    def on_terminal(self, *arguments, typed=""):
        """Returns the exit code, and all that the terminal was sent."""
        screen, terminal = pty.openpty()
        process = self.start(*arguments, stdin=terminal, stdout=terminal, stderr=terminal)
        os.write(screen, typed.encode())
        code, shown = process.wait(PATIENCE_SECONDS), b""
        while select.select([screen], [], [], 0.1)[0]:
            shown += os.read(screen, 65536)
        os.close(screen)
        os.close(terminal)
        return code, shown.decode()

    def with_secrets(self, *arguments, typed):
        """As `on_terminal`, and types each line once a prompt has turned the echo off."""
        screen, terminal = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        command = ["setsid", "--ctty", BINARY, *arguments]
        process, shown = subprocess.Popen(command, env=self.environment, **streams), bytearray()

        def read(seconds):
            while select.select([screen], [], [], seconds)[0]:
                shown.extend(os.read(screen, 65536))

        def is_asking(prompts):
            echoes = termios.tcgetattr(terminal)[3] & termios.ECHO
            return shown.count(b": ") == prompts and not echoes

        for prompts, line in enumerate(typed, 1):
            wait_until(functools.partial(is_asking, prompts), "it asks", pause=read)
            os.write(screen, f"{line}\n".encode())
        code = process.wait(PATIENCE_SECONDS)
        read(0.1)
        os.close(screen)
        os.close(terminal)
        return code, shown.decode()
