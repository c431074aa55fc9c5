"""Command-line clients, as processes."""

from support.waiting import PATIENCE_SECONDS


def output_of(process, stdin=b""):
    """Waits for a process that must succeed."""
    stdout, stderr = process.communicate(stdin, timeout=PATIENCE_SECONDS)
    assert (process.returncode, stderr) == (0, b""), stdout
    return stdout
