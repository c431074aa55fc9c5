"""The README's first steps work."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "hello.py"


def test_hello_example_receives_what_it_sent(broker):
    printed = subprocess.check_output([sys.executable, EXAMPLE, broker.url], text=True, timeout=30)

    assert printed == "Received: Hello, Waybill\n"
