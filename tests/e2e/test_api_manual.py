"""The walk through in docs/api.md does what it says."""

import re
import subprocess
from pathlib import Path

from harness import scaled

MANUAL = Path(__file__).resolve().parents[2] / "docs/api.md"


def test_the_walk_through_prints_its_comments(stack):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL))
    promised = re.findall(r"^# (.*)", script, re.MULTILINE)
    assert promised

    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, env=stack.env, capture_output=True, text=True, timeout=scaled(300))
    assert (done.stdout.splitlines(), done.stderr, done.returncode) == (promised, "", 0)
