"""Deadlines, which a slow host can stretch."""

import time

time_scale = 1.0


def scaled(seconds):
    return seconds * time_scale


def wait_until(probe, what="the condition", timeout=60):
    """Returns the probe's first true result. For what announces itself by no event.

    An AssertionError counts as "not yet", and the last one is shown on a timeout.
    """
    deadline = time.monotonic() + scaled(timeout)
    pause = 0.01
    while True:
        last = None
        try:
            if result := probe():
                return result
        except AssertionError as failure:
            last = failure
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}" + (f": {last}" if last else ""))
        time.sleep(pause)
        pause = min(2 * pause, 0.25)
