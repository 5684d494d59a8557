"""The commands in a page of the manual.

A block fenced as `sh` is run, and its comments at the start of a line are its output. One fenced as `sh norun` cannot
run in a test: it installs, needs the internet or a person, or stops Berth. Its commands are only parsed.
"""

import re
import shlex
import subprocess

from .stack import ROOT, run_berth
from .waiting import scaled


def blocks(page, fence="sh"):
    return re.findall(rf"^```{fence}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run_blocks(stack, script_blocks, cwd):
    """Runs them in one bash, and deletes what they leave. Returns stdout, stderr and the promised output."""
    script = "".join(script_blocks)
    assert script
    lists = ("/v1/sandboxes", "/v1/snapshots")
    before = {item["id"] for path in lists for item in stack.api.pages(path)}
    try:
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            env=stack.env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=scaled(300),
        )
    finally:
        for sandbox in stack.api.sandboxes():
            if sandbox.id not in before:
                sandbox.delete()
        for snapshot in stack.api.pages("/v1/snapshots"):
            if snapshot["id"] not in before:
                stack.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)
    assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done.stdout.splitlines(), done.stderr, re.findall(r"^# (.*)", script, re.MULTILINE)


def commands(script):
    """Each simple command, as its words, without sudo. Those of a quoted $(...) count too."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        for word in (*lexer, ";"):
            if inner := re.fullmatch(r"\$\((.*)\)", word):
                yield from commands(inner[1])
            if word and not word.strip(lexer.punctuation_chars):
                yield words
                words = []
            elif words or word not in ("sudo", "do", "then"):
                words.append(word)


def faults(berth, script):
    """What is wrong with the script's verbs, flags and make targets. Nothing is done: --help ends each verb."""
    makefiles = "".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("mk/*.mk")))
    found = []
    for words in commands(script):
        if words[:1] == ["make"]:
            targets = [word for word in words[1:] if "=" not in word and not word.startswith("-")]
            found += [f"make {name}" for name in targets if not re.search(rf"^{name}:", makefiles, re.MULTILINE)]
        elif words[:1] == ["berth"]:
            ours = words[1 : words.index("--") if "--" in words else None]
            # Where --help falls to the user's command, this URL stops the verb instead.
            done = run_berth(berth, [*ours, "--help"], {"BERTH_URL": "none", "BERTH_API_KEY": "none"})
            if done.returncode != 0 and "BERTH_URL must look like" not in done.stderr:
                found.append(f"{shlex.join(words)}: {done.stderr}")
    return found
