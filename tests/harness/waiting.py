"""Waiting for a condition. Limits only turn a hang into a failure, so they are generous."""

import time

PATIENCE = 300


def eventually(probe, what, timeout=PATIENCE, unless=lambda: None):
    """Gives the first true value that `probe` returns. `unless` may give a reason why there will never be one."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    while True:
        hopeless = unless()
        if value := probe():
            return value
        assert not hopeless, f"expected {what}, but {hopeless}"
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
