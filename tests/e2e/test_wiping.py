"""A secret that has been used is no longer in the memory of Berth's processes."""

import base64
import contextlib
import json
import secrets
from pathlib import Path

import pytest
from harness import wait_until
from harness.probe import Probe
from support.api import add_tenant
from support.sealing import bring_key

pytestmark = pytest.mark.plain(reason="a sanitizer's allocator keeps what is freed, to catch its use")

SITE = "wiping.test"
# More than any message with a real secret in it.
FILLER_BYTES = 4000


def writable_regions(pid):
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, access, *_ = line.split()
            start, end = (int(address, 16) for address in span.split("-"))
            # It may be unmapped meanwhile.
            with contextlib.suppress(OSError):
                if "w" in access:
                    memory.seek(start)
                    yield memory.read(end - start)


def search(stack, **needles):
    """Pairs of a needle's name and a process of Berth's own that holds it. nats-server can wipe nothing."""
    names = {process.pid: process.name for process in stack.footprint.processes() if process.name.startswith("berth")}
    names[stack.pid("supervisor")] = "supervisor"
    assert len(names) >= 7
    regions = ((name, region) for pid, name in names.items() for region in writable_regions(pid))
    return {(what, name) for name, region in regions for what, needle in needles.items() if needle in region}


def assert_wiped(stack, **needles):
    def is_wiped():
        """The bus's client frees its messages on a thread of its own."""
        assert search(stack, **needles) == set()
        return True

    wait_until(is_wiped, "every copy to be wiped", timeout=10)


@pytest.fixture(scope="module")
def stack(net_stack):
    return net_stack


@pytest.mark.long
def test_what_a_tenant_sent_and_used_is_wiped(stack, internet):
    site = internet.site(SITE)
    value, client_secret, token = (secrets.token_hex(24) for _ in range(3))
    site.routes["/token"] = lambda handler: handler.reply(json.dumps({"access_token": token, "expires_in": 2}))
    client = {"token_url": f"https://{SITE}/token", "client_id": "me", "client_secret": client_secret}
    # cnats keeps the last bytes that it sent and received, until a longer message takes their place.
    filler = "f" * FILLER_BYTES
    contents = {"plain": {"value": value}, "minted": {"oauth2": client}, "filler": {"value": filler}}

    api = add_tenant(stack)
    own_key = bring_key(api)["key"]
    for name, content in contents.items():
        api.post("/v1/secrets", {"name": name, **content}, expect=201)
    with api.create(resources={"memory_mib": 256}) as sandbox:
        guest = Probe(sandbox)
        grants = [{"secret": name, "host": SITE, "header": "X-Key", "path_prefix": f"/{name}/"} for name in contents]
        guest.set_policy(SITE, credentials=grants)
        for name, expected in zip(contents, (value, token, filler), strict=True):
            assert guest.fetch(SITE, f"/{name}/").status == 200
            assert site.requests[-1].headers["X-Key"] == expected
        # It masks the secret in every later reply.
        assert ("value", "berth-proxy") in search(stack, value=value.encode())

    # An allocator writes its own links over the start of a freed block.
    texts = {"value": value, "client_secret": client_secret, "token": token, "api_key": api.key, "own_key": own_key}
    tails = {name: text[-24:].encode() for name, text in texts.items()}
    assert_wiped(stack, **tails, own_key_decoded=base64.b64decode(own_key)[16:])


def test_what_the_api_handed_out_is_wiped(stack):
    api = stack.api
    with api.create(resources={"memory_mib": 256}) as sandbox:
        texts = {
            "session": api.post(f"{sandbox.path}/terminal-sessions", {}, expect=201).json["attach"]["token"],
            "code": api.post("/v1/sign-ins", {}, expect=201).json["code"],
            "key": api.post("/v1/keys", {"role": "member"}, expect=201).json["key"],
        }
        assert_wiped(stack, **{name: text[-24:].encode() for name, text in texts.items()})


def test_only_the_broker_holds_the_master_key_and_not_its_text(stack):
    digits = (stack.footprint.run_dir / "state/broker/master.key").read_text().strip()
    assert search(stack, key=bytes.fromhex(digits), digits=digits[-24:].encode()) == {("key", "berth-credbroke")}
