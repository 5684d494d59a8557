"""Runs in a guest: login.py URL. Types $PASSWORD into the page's form in Chromium, and prints the page that follows."""

import itertools
import json
import os
import subprocess
import sys

# The DevTools protocol, as JSON between NULs on descriptors 3 and 4.
browser = subprocess.Popen(
    "exec chromium-headless-shell --disable-gpu --remote-debugging-pipe 3<&0 4>&1 </dev/null >&2",
    shell=True,
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
)
ids = itertools.count(1)
events = []
page = {}


def receive():
    message = json.loads(b"".join(iter(lambda: browser.stdout.read(1) or sys.exit("Chromium has ended"), b"\0")))
    events.append(message.get("method"))
    return message


def call(method, **params):
    number = next(ids)
    browser.stdin.write(json.dumps({"id": number, "method": method, "params": params, **page}).encode() + b"\0")
    browser.stdin.flush()
    return next(message for message in iter(receive, None) if message.get("id") == number)["result"]


def evaluate(expression):
    return call("Runtime.evaluate", expression=expression)["result"].get("value")


def await_element(selector):
    while not evaluate(f"!!document.querySelector('{selector}')"):
        while "Page.loadEventFired" not in events:
            receive()
        events.clear()


target = call("Target.createTarget", url="about:blank")["targetId"]
page["sessionId"] = call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
call("Page.enable")
if failure := call("Page.navigate", url=sys.argv[1]).get("errorText"):
    sys.exit(failure)
await_element("[type=password]")
evaluate("document.querySelector('[type=password]').focus()")
call("Input.insertText", text=os.environ["PASSWORD"])
evaluate("document.querySelector('button').click()")
await_element("h1")
print(evaluate("document.body.innerText"))
browser.kill()
