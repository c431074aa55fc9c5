"""The manual's three nodes on one machine, by its own commands."""

import re

from manual.pages import blocks
from manual.terminal import Terminal


def headings(status):
    return [line.split() for line in status.splitlines() if line.isupper()]


def test_message_outlives_its_leader_as_the_manual_says(tmp_path):
    section = blocks("docs/cluster.md#three-nodes-on-one-machine")
    [shown] = [it.code for it in section if it.language != "sh"]

    with Terminal(tmp_path) as terminal:
        printed = terminal.run("".join(it.code for it in section if it.language == "sh"))

    assert headings(printed)[:2] == headings(shown)
    assert re.search(r"^vhost / +127.0.0.1:25672 ", printed, re.MULTILINE)
    assert re.search(r"^127.0.0.1:25672 +unreachable ", printed, re.MULTILINE)
    assert re.findall(r"^order \d$", printed, re.MULTILINE) == ["order 1", "order 2"]
    assert printed.endswith("Drained node 127.0.0.1:25872.\nUndrained node 127.0.0.1:25872.\n")
    for name in "abc":
        assert (tmp_path / f"{name}.log").read_text().endswith("stopped\n")
