"""Waiting for a condition, in place of sleeping and hoping."""

import time

# Generous, because it is only ever spent on a failure.
PATIENCE_SECONDS = 20


def wait_until(condition, what, *, seconds=PATIENCE_SECONDS, pause=time.sleep):
    """Returns the first truthy result of `condition`. `what` may be a function that says it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"waited {seconds} s until {what() if callable(what) else what}"
        )
        pause(0.005)
    return result
