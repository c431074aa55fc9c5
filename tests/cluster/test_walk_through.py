"""The manual's three nodes on one machine, by its own commands."""

import contextlib
import os
import re
import signal
import subprocess

from support import ROOT
from support.broker import BINARY, environment
from support.isolated import new_network
from support.waiting import PATIENCE_SECONDS


def commands_of(heading):
    manual = (ROOT / "docs/cluster.md").read_text()
    section = manual.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))


def run_in(folder, script):
    """On the usual ports, in a network of its own. Whatever it starts ends with it."""
    (folder / "bin").mkdir()
    (folder / "bin/waybill").symlink_to(BINARY)
    variables = environment({}) | {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
    variables = {name: value for name, value in variables.items() if "proxy" not in name.lower()}
    with (folder / "printed").open("w") as printed:
        shell = subprocess.Popen(
            [*new_network(), "bash", "-eu", "-c", script],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            start_new_session=True,
        )
    try:
        assert shell.wait(3 * PATIENCE_SECONDS) == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        for file in [folder / "printed", *folder.glob("*.log")]:
            print(f"--- {file.name}\n{file.read_text()}")
    return (folder / "printed").read_text()


def test_message_outlives_its_leader_as_the_manual_says(tmp_path):
    printed = run_in(tmp_path, commands_of("Three nodes on one machine"))

    assert re.search(r"^vhost / +127.0.0.1:25672 ", printed, re.MULTILINE)
    assert re.search(r"^127.0.0.1:25672 +unreachable ", printed, re.MULTILINE)
    assert re.findall(r"^order \d$", printed, re.MULTILINE) == ["order 1", "order 2"]
    assert printed.endswith("Drained node 127.0.0.1:25872.\nUndrained node 127.0.0.1:25872.\n")
    for name in "abc":
        assert (tmp_path / f"{name}.log").read_text().endswith("stopped\n")
