"""`berth console`, and how the console's page is served. test_console.py has the tests that need a browser."""

import base64
import hashlib
import json
import re
import stat

from harness import Reply, wait_until

NO_DESKTOP = dict.fromkeys(("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))


def fetch(api, path):
    connection = api.connect()
    connection.request("GET", path)
    with Reply(connection) as reply:
        reply.body = reply.stream.read()
    return reply


def key_behind(stack, link):
    code = re.fullmatch(re.escape(stack.url) + r"/console/#code=(\w+)\n?", link)[1]
    return stack.api.post("/v1/sign-ins:redeem", {"code": code}, key=None, expect=200).json["key"]


def test_the_policy_allows_the_pages_own_script_and_style_alone(api):
    page = fetch(api, "/console/")
    policy = dict(rule.split(" ", 1) for rule in page.headers["Content-Security-Policy"].split("; "))
    for tag in ("script", "style"):
        (text,) = re.findall(f"<{tag}>(.*?)</{tag}>".encode(), page.body, re.DOTALL)
        assert policy.pop(f"{tag}-src") == f"'sha256-{base64.b64encode(hashlib.sha256(text).digest()).decode()}'"
    assert policy == {
        **dict.fromkeys(("default-src", "base-uri", "form-action", "frame-ancestors", "trusted-types"), "'none'"),
        "connect-src": "'self'",
        "img-src": "data:",
        "require-trusted-types-for": "'script'",
    }
    assert page.headers["Cross-Origin-Opener-Policy"] == "same-origin"
    assert "The xterm.js authors" in page.text and "Permission is hereby granted" in page.text
    assert fetch(api, "/console").headers["Location"] == "/console/"
    assert fetch(api, "/console/other").status == 404


def test_without_a_browser_it_prints_the_link(stack):
    done = stack.cli("console", env=NO_DESKTOP, check=True)
    assert key_behind(stack, done.stdout) == stack.key and not done.stderr
    assert key_behind(stack, json.loads(stack.cli("console", "--json", check=True).stdout)["url"]) == stack.key
    done = stack.cli("console", env={"BROWSER": "no-such-browser"}, check=True)
    assert key_behind(stack, done.stdout) == stack.key and "no program no-such-browser" in done.stderr


def test_the_browser_is_told_no_secret_that_another_user_could_read(stack, tmp_path):
    fake_browser, record = tmp_path / "xdg-open", tmp_path / "record"
    fake_browser.write_text('#!/bin/sh\n{ echo "$*"; env; } >"$HOME/part" && mv "$HOME/part" "$HOME/record"\n')
    fake_browser.chmod(0o755)
    env = NO_DESKTOP | {"DISPLAY": ":9", "HOME": str(tmp_path), "PATH": f"{tmp_path}:{stack.env['PATH']}"}
    launcher = tmp_path / ".cache/berth/console.html"

    stack.cli("console", "--no-browser", env=env, check=True)
    assert not launcher.exists()
    link = stack.cli("console", env=env, check=True).stdout.strip()
    wait_until(record.exists, "the browser to start")
    told = record.read_text()
    assert told.splitlines()[0] == str(launcher)
    assert stack.key not in told + launcher.read_text() and link[-64:] not in told
    assert link in launcher.read_text() and stat.S_IMODE(launcher.stat().st_mode) == 0o600
