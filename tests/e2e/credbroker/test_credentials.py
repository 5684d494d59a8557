"""Secrets reach the server that they were granted for, and nobody else."""

import base64
import gzip
import json
import mmap
import os
import signal
import urllib.parse

import pytest
from harness import wait_until
from harness.internet import HOST_ADDRESS
from harness.probe import Probe
from harness.stack import SHARED_SUBVOLUMES


def echo_in_pieces(handler):
    handler.send_response(200)
    handler.send_header("Transfer-Encoding", "chunked")
    handler.end_headers()
    for byte in handler.headers["Authorization"].encode():
        handler.wfile.write(b"1\r\n%c\r\n" % byte)
    handler.wfile.write(b"0\r\n\r\n")


@pytest.fixture(scope="module")
def service(internet):
    site = internet.site("api.test")

    def echo(encode=bytes, coding="identity"):
        return lambda handler: handler.reply(
            encode(handler.headers["Authorization"].encode()),
            headers={"Content-Encoding": coding, "X-Seen": handler.headers["Authorization"]},
        )

    site.routes |= {"/plain": echo(), "/gzip": echo(gzip.compress, "gzip"), "/odd": echo(coding="br")}
    site.routes["/quoted"] = echo(lambda value: urllib.parse.quote(value, safe="").encode())
    site.routes["/pieces"] = echo_in_pieces
    return site


@pytest.fixture(scope="module")
def bystander(internet):
    return internet.site("bystander.test")


@pytest.fixture(scope="module")
def guest(net_stack):
    with net_stack.api.create(resources={"memory_mib": 256}) as sandbox:
        yield Probe(sandbox)


class Secret:
    def __init__(self, api, guest):
        self.api, self.guest = api, guest
        self.name = f"token-{os.urandom(4).hex()}"
        self.value = f'sk/+&"{os.urandom(12).hex()}'
        self.path = f"/v1/secrets/{self.name}"

    def grant(self, **terms):
        """Returns the placeholder, if the terms name a variable."""
        credential = {"secret": self.name, "host": "api.test", **terms}
        self.guest.set_policy("api.test", "bystander.test", credentials=[credential])
        return self.guest.sandbox.sh(f"printf %s ${terms['env']}") if "env" in terms else None


@pytest.fixture
def secret(net_stack, guest, service, bystander):
    secret = Secret(net_stack.api, guest)
    net_stack.api.post("/v1/secrets", {"name": secret.name, "value": secret.value}, expect=201)
    yield secret
    assert not [request for request in bystander.requests if secret.value in str(request.headers)]
    net_stack.api.delete(secret.path)


def sent(guest, service, path="/", header="Authorization", **request):
    """The header as the server got it."""
    assert guest.fetch("api.test", path, **request).status == 200
    return service.requests[-1].headers[header]


def test_a_header_is_set_only_within_the_grant(guest, service, secret):
    secret.grant(header="Authorization", format="Bearer {secret}", methods=["GET"], path_prefix="/acme/")
    assert sent(guest, service, "/acme/x", headers={"authorization": "mine"}) == f"Bearer {secret.value}"
    assert len(service.requests[-1].headers.get_all("Authorization")) == 1
    for path in ("/acmex", "/acme/../x", "/acme/%2e%2e/x", "/acme//x"):
        assert sent(guest, service, path) is None
    assert sent(guest, service, "/acme/x", method="POST") is None
    assert sent(guest, service, "/acme/x", tls=False) is None
    assert len(guest.audit(kind="credential", secret=secret.name)) == 1

    secret.grant(header="X-Key", format="{secret}", allow_plaintext=True)
    assert sent(guest, service, header="X-Key", tls=False) == secret.value


def test_a_placeholder_is_swapped_where_clients_put_keys(guest, service, bystander, secret):
    placeholder = secret.grant(env="KEY")
    assert placeholder and secret.value not in placeholder
    assert sent(guest, service, headers={"Authorization": f"Bearer {placeholder}"}) == f"Bearer {secret.value}"
    assert sent(guest, service, header="X-API-Key", headers={"x-api-key": placeholder}) == secret.value
    assert sent(guest, service, header="X-Other", headers={"X-Other": placeholder}) == placeholder

    def basic(password):
        return "Basic " + base64.b64encode(f"me:{password}".encode()).decode()

    assert sent(guest, service, headers={"Authorization": basic(placeholder)}) == basic(secret.value)
    echoed = guest.fetch("api.test", "/plain", headers={"Authorization": basic(placeholder)}).body
    assert echoed.startswith(b"Basic bWU6" + b"*" * (len(secret.value) * 8 // 6))
    guest.fetch("bystander.test", headers={"Authorization": placeholder})
    assert bystander.requests[-1].headers["Authorization"] == placeholder


def test_one_field_of_a_form_is_swapped(guest, service, secret):
    placeholder = secret.grant(env="PASSWORD", form_field="password")

    def post(kind, body):
        reply = guest.fetch("api.test", method="POST", headers={"Content-Type": kind}, body=body.encode())
        assert reply.status == 200
        return service.requests[-1].body.decode()

    fields = {"comment": placeholder, "password": placeholder}
    wanted = fields | {"password": secret.value}
    form = post("application/x-www-form-urlencoded", urllib.parse.urlencode(fields))
    assert dict(urllib.parse.parse_qsl(form)) == wanted
    assert json.loads(post("application/json; charset=utf-8", json.dumps(fields))) == wanted

    def multipart(values):
        parts = (f'--b\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n' for k, v in values.items())
        return "".join(parts) + "--b--\r\n"

    for parameters in ("boundary=b", 'charset=utf-8; boundary="b"'):
        assert post(f"multipart/form-data; {parameters}", multipart(fields)) == multipart(wanted)
    alone = multipart({"password": placeholder})
    assert post("multipart/form-data; boundary=b", alone) == multipart({"password": secret.value})

    # To the server all of this is one comment, which it might publish.
    posing = f'--c\r\nContent-Disposition: form-data; name="comment"\r\n\r\nsee\r\n{alone}\r\n--c--\r\n'
    for parameters in ("boundary=c", "boundary=c; boundary=b", "boundary=b; boundary*=''c", 'x="; boundary=b"'):
        assert post(f"multipart/form-data; {parameters}", posing) == posing


def test_an_echo_is_masked(guest, secret):
    secret.grant(header="Authorization", format="Bearer {secret}")
    masked = "Bearer " + "*" * len(secret.value)
    for path in ("/plain", "/gzip", "/pieces"):
        reply = guest.fetch("api.test", path, headers={"Accept-Encoding": "gzip, br"})
        assert (reply.body.decode(), reply.headers.get("x-seen", masked)) == (masked, masked)
    assert guest.fetch("api.test", "/odd").status == 502
    quoted = urllib.parse.quote(secret.value, safe="")
    assert guest.fetch("api.test", "/quoted").body.decode() == "Bearer%20" + "*" * len(quoted)


def test_a_grant_that_could_never_be_used_is_refused(guest, secret):
    grants = [{"secret": secret.name, "host": "api.test", "header": "X-Key"}]
    guest.set_policy("api.test", credentials=grants, tls_interception_exemptions=[{"domain": "other.test"}])
    reply = guest.set_policy(
        "api.test", credentials=grants, tls_interception_exemptions=[{"domain": "api.test"}], expect=400
    )
    assert "covers api.test" in reply.json["message"]


def test_the_secret_does_not_follow_the_dialled_address(guest, service, bystander, secret):
    credential = {"secret": secret.name, "host": "api.test", "header": "X-Key", "allow_plaintext": True}
    guest.set_policy(default="allow", credentials=[credential])
    heard = len(bystander.requests)
    for tls in (False, True):
        assert secret.value in sent(guest, service, header="X-Key", address=bystander.address, tls=tls)
    assert len(bystander.requests) == heard


def test_rotation_and_revocation_hold_from_the_next_request(guest, service, secret):
    secret.grant(header="X-Key", format="{secret}")
    kept = guest.connect("api.test", 443, "api.test")

    def key():
        assert guest.ask(kept, "api.test").status == 200
        return service.requests[-1].headers["X-Key"]

    assert key() == secret.value
    secret.api.put(secret.path, {"value": "the second"}, expect=200)
    assert key() == "the second"
    secret.api.delete(f"{guest.sandbox.path}/credentials/{secret.name}", expect=204)
    assert key() is None
    secret.grant(header="X-Key", format="{secret}")
    assert key() == "the second"
    secret.api.delete(secret.path, expect=204)
    assert key() is None


def test_a_grant_has_a_rate_and_a_life(guest, service, secret):
    secret.grant(header="X-Key", rate_limit={"requests": 2, "per": "1h"})
    replies = [guest.fetch("api.test") for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert 1 <= int(replies[-1].headers["retry-after"]) <= 3600

    secret.grant(header="X-Key", ttl="1s")
    wait_until(lambda: sent(guest, service, header="X-Key") is None, "the grant to end")
    secret.grant(header="X-Key", ttl="1s")
    assert sent(guest, service, header="X-Key") is None


def test_without_the_broker_a_request_fails_closed(guest, service, secret, net_stack):
    secret.grant(header="X-Key", format="{secret}", path_prefix="/private")
    supervisor, broker = net_stack.pid("supervisor"), net_stack.pid("berth-credbroker")
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(broker, signal.SIGKILL)
        assert sent(guest, service, "/public", header="X-Key") is None
        assert guest.fetch("api.test", "/private").status == 503
        assert service.requests[-1].path == "/public"
    finally:
        os.kill(supervisor, signal.SIGCONT)
    wait_until(lambda: net_stack.pid("berth-credbroker") not in (None, 0, broker), "another broker")
    net_stack.wait_ready()
    assert sent(guest, service, "/private", header="X-Key") == secret.value


def test_oauth2_tokens_are_minted_kept_and_renewed(guest, service, secret, internet):
    issuer = internet.site("issuer.test")
    life = {"expires_in": 3600}
    issuer.routes["/token"] = lambda h: h.reply(json.dumps({"access_token": f"token{len(issuer.requests)}"} | life))
    client = {"token_url": "https://issuer.test/token", "client_id": "me", "client_secret": "hidden", "scope": "a b"}
    secret.api.put(secret.path, {"oauth2": client}, expect=200)
    secret.grant(header="Authorization", format="Bearer {secret}")
    assert [sent(guest, service) for _ in range(2)] == ["Bearer token1"] * 2
    assert issuer.requests[0].body == b"grant_type=client_credentials&scope=a%20b"
    assert issuer.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:hidden").decode()

    life["expires_in"] = 1
    secret.api.put(secret.path, {"oauth2": client}, expect=200)
    assert sent(guest, service) == "Bearer token2"
    wait_until(lambda: sent(guest, service) != "Bearer token2", "a renewed token")

    secret.api.put(secret.path, {"oauth2": client | {"token_url": f"https://{HOST_ADDRESS}/token"}}, expect=200)
    refused = guest.fetch("api.test")
    assert (refused.status, b"only the operator" in refused.body) == (503, True), refused


def holds(path, needle):
    """Only the parts of a sparse file that have data are read."""
    with open(path, "rb") as file:
        size, end = os.fstat(file.fileno()).st_size, 0
        if size == 0:
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            while end < size:
                try:
                    start = os.lseek(file.fileno(), end, os.SEEK_DATA)
                except OSError:
                    return False
                end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
                if content.find(needle, start, end) >= 0:
                    return True
    return False


def test_the_secret_is_stored_nowhere_in_the_clear(guest, service, secret, net_stack):
    placeholder = secret.grant(env="STORED")
    script = 'curl -sSf -H "Authorization: $STORED" https://api.test/gzip -o ~/reply && echo $STORED >>~/reply'
    guest.sandbox.sh(script)
    assert service.requests[-1].headers["Authorization"] == secret.value
    guest.sandbox.act("suspend")

    def is_searched(path):
        return path.is_file() and path.name != "pool.img" and not any(map(str(path).count, SHARED_SUBVOLUMES))

    files = [path for top in (net_stack.dir, net_stack.footprint.pool) for path in top.rglob("*") if is_searched(path)]
    with_placeholder = {path.name for path in files if holds(path, placeholder.encode())}
    assert {"memory", "disk"} <= with_placeholder
    tail = secret.value[-24:]
    assert [path for path in files if holds(path, tail.encode())] == []
    for route in ("/v1/secrets", secret.path, guest.sandbox.path, f"{guest.sandbox.path}/network-policy"):
        assert tail.encode() not in secret.api.get(route, expect=200).body
    assert tail not in guest.audit_text()
