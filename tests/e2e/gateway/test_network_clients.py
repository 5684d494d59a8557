"""Real clients in a guest, with placeholders for their secrets: two vendors' SDKs, Node, npm and Chromium.

The servers are mocks of the test's own. clients/build.sh makes the image.
"""

import base64
import hashlib
import io
import json
import os
import tarfile
import urllib.parse
from pathlib import Path

import pytest
from harness.sockets import Attached

CLIENTS = Path(__file__).with_name("clients")

pytestmark = pytest.mark.skipif("CLIENT_IMAGES" not in os.environ, reason="slow: `make test-network` runs it")


@pytest.fixture(scope="module")
def stack(make_module_stack, internet):
    settings = {"BERTH_WORKER_IMAGES_DIR": os.environ["CLIENT_IMAGES"], "BERTH_WORKER_WARM_POOL": "0"}
    return make_module_stack(internet.settings | settings)


@pytest.fixture(scope="module")
def api(stack):
    return stack.api


def new_secret(api, name):
    value = f"{name}+/&={os.urandom(12).hex()}"
    api.post("/v1/secrets", {"name": name, "value": value}, expect=201)
    return value


def policy(*hosts, credentials):
    egress = {"default_action": "deny", "allow": [{"domain": host} for host in hosts]}
    return {"egress": egress, "credentials": credentials}


def reply_json(handler, value, status=200):
    handler.reply(json.dumps(value), status, {"Content-Type": "application/json"})


def reply_events(handler, events):
    named = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    text = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(named, events, strict=True))
    handler.reply(text, headers={"Content-Type": "text/event-stream"})


def mock_messages(handler):
    request = json.loads(handler.request_body)
    text = request["messages"][0]["content"].upper()
    message = {"id": "1", "type": "message", "role": "assistant", "model": "mock", "content": []}
    message["usage"] = {"input_tokens": 1, "output_tokens": 1}
    if not request.get("stream"):
        return reply_json(handler, message | {"content": [{"type": "text", "text": text}]})
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    deltas = [{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": c}} for c in text]
    return reply_events(handler, [{"type": "message_start", "message": message}, start, *deltas])


def mock_completions(handler):
    request = json.loads(handler.request_body)
    text = request["messages"][0]["content"].upper()
    if not request.get("stream"):
        return reply_json(handler, {"choices": [{"index": 0, "message": {"role": "assistant", "content": text}}]})
    return reply_events(handler, [{"choices": [{"index": 0, "delta": {"content": c}}]} for c in text])


def key_in(request):
    """Anthropic's SDK uses one header or the other, by its release."""
    return request.headers.get("X-Api-Key") or request.headers["Authorization"].removeprefix("Bearer ")


def test_the_sdks_call_with_placeholder_keys_through_a_rotation_and_a_restart(stack, api, internet, make_sandbox):
    sites = {"anthropic": internet.site("anthropic.test"), "openai": internet.site("openai.test")}
    sites["anthropic"].routes["/v1/messages"] = mock_messages
    sites["openai"].routes["/v1/chat/completions"] = mock_completions
    keys = {name: new_secret(api, name) for name in sites}
    grants = [{"secret": name, "host": f"{name}.test", "env": f"{name.upper()}_API_KEY"} for name in sites]
    sandbox = make_sandbox(
        network_policy=policy("anthropic.test", "openai.test", credentials=grants),
        env={"ANTHROPIC_BASE_URL": "https://anthropic.test", "OPENAI_BASE_URL": "https://openai.test/v1"},
    )
    environment = sandbox.sh("env")
    assert "OPENAI_API_KEY=" in environment and not [key for key in keys.values() if key in environment]

    def converse(word):
        agent.type(f"{word}\n".encode())
        answer = json.dumps([word.upper()] * 4).encode()
        while answer not in agent.output:
            assert next(agent)["type"] != "process_exited", agent.output.decode()
        for name, site in sites.items():
            assert [key_in(request) for request in site.requests[-2:]] == [keys[name]] * 2

    command = ["sh", "-c", 'exec python3 -c "$0" 2>&1', (CLIENTS / "sdks.py").read_text()]
    access = api.post(f"{sandbox.path}/commands", {"command": command, "stdin": True}, expect=201).json["attach"]
    with Attached(api, access["url"], access["token"], patience_s=500) as agent:
        converse("first")
        for name in keys:
            keys[name] = os.urandom(16).hex()
            api.put(f"/v1/secrets/{name}", {"value": keys[name]}, expect=200)
        converse("rotated")
        stack.kill("berth-credbroker")
        stack.wait_ready()
        converse("restarted")


def npm_package(name, source):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for path, text in (("package.json", json.dumps({"name": name, "version": "1.0.0"})), ("index.js", source)):
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def test_npm_installs_from_a_private_registry_and_node_fetches(api, internet, make_sandbox):
    registry, forbidden = internet.site("npm.test"), internet.site("not-npm.test")
    token = new_secret(api, "npm")
    tarball = npm_package("greeter", "module.exports = url => fetch(url).then(r => r.status)")
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    version = {"name": "greeter", "version": "1.0.0"}
    version["dist"] = {"tarball": "https://npm.test/greeter.tgz", "integrity": integrity}
    index = {"name": "greeter", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    registry.routes["/greeter"] = lambda handler: reply_json(handler, index)
    registry.routes["/greeter.tgz"] = lambda handler: handler.reply(tarball)

    grant = {"secret": "npm", "host": "npm.test", "env": "NPM_TOKEN"}
    sandbox = make_sandbox(network_policy=policy("npm.test", credentials=[grant]))
    settings = b"registry=https://npm.test/\n//npm.test/:_authToken=${NPM_TOKEN}\naudit=false\nupdate-notifier=false\n"
    sandbox.sh("cat >.npmrc; npm install greeter", input=settings)
    seen = {request.path: request.headers["Authorization"] for request in registry.requests}
    assert seen == {"/greeter": f"Bearer {token}", "/greeter.tgz": f"Bearer {token}"}

    script = "Promise.all(['https://npm.test', 'http://not-npm.test'].map(require('greeter'))).then(console.log)"
    assert sandbox.sh("sudo node", input=script.encode()) == "[ 200, 403 ]\n"
    assert forbidden.accepted == 0


def test_chromium_logs_in_with_a_password_that_it_never_sees(api, internet, make_sandbox):
    site = internet.site("shop.test")
    password = new_secret(api, "shop")
    html = {"Content-Type": "text/html"}
    form = "<form method=post action=/session><input name=user value=ada><input type=password name=pw><button></form>"

    def log_in(handler):
        if urllib.parse.parse_qs(handler.request_body.decode()) != {"user": ["ada"], "pw": [password]}:
            return handler.reply("<h1>Wrong password</h1>", 403, html)
        return handler.reply("", 303, {"Location": "/account", "Set-Cookie": "user=ada; Secure"})

    site.routes["/login"] = lambda handler: handler.reply(form, headers=html)
    site.routes["/session"] = log_in
    site.routes["/account"] = lambda handler: handler.reply(f"<h1>Welcome {handler.headers['Cookie']}", headers=html)

    grant = {"secret": "shop", "host": "shop.test", "path_prefix": "/session", "env": "PASSWORD", "form_field": "pw"}
    sandbox = make_sandbox(network_policy=policy("shop.test", credentials=[grant]))
    sandbox.sh('mkdir -p .pki/nssdb; certutil -d sql:.pki/nssdb -A -t C,, -n berth -i "$NODE_EXTRA_CA_CERTS"')
    page = sandbox.sh("python3 - https://shop.test/login", input=(CLIENTS / "login.py").read_bytes())
    assert page == "Welcome user=ada\n"
    assert password not in sandbox.sh("env")
