"""Fixtures: a terminal, and the blocks that a test's marks say it runs."""

import pytest

from manual.pages import block
from manual.terminal import Terminal


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "runs(page, *phrases): the test runs the page's block that has each phrase"
    )


@pytest.fixture
def samples(request):
    """Their code, in the order in which the marks are written."""
    marks = reversed(list(request.node.iter_markers("runs")))
    return [block(mark.args[0], phrase).code for mark in marks for phrase in mark.args[1:]]


@pytest.fixture
def sample(samples):
    [only] = samples
    return only


@pytest.fixture
def bare_terminal(tmp_path):
    with Terminal(tmp_path) as terminal:
        yield terminal


@pytest.fixture
def terminal(bare_terminal):
    """`waybill serve` is running."""
    bare_terminal.serve()
    return bare_terminal
