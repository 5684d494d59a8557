"""E2B's network rules, enforced by the gateway."""

import e2b
import pytest
from harness.e2b_clients import pointed_at

EVERYTHING = [e2b.ALL_TRAFFIC]


@pytest.fixture(scope="module")
def sites(internet):
    return internet.site("one.e2b.test"), internet.site("two.e2b.test")


@pytest.fixture(scope="module")
def box(net_stack, sites):
    with pointed_at(net_stack), e2b.Sandbox.create(timeout=3600) as box:
        yield box


def statuses(box, *urls):
    command = "curl -s -w '%{http_code} ' -H 'X-Key: from the guest' " + " ".join(f"-o /dev/null {url}" for url in urls)
    return box.commands.run(command, shell=["/bin/sh", "-c"]).stdout.split()


def test_what_is_allowed_beats_what_is_denied_and_the_rest_is_open(box, sites, internet):
    both = "http://one.e2b.test", "http://two.e2b.test"
    assert statuses(box, *both) == ["200", "200"]
    box.update_network({"deny_out": ["198.51.100.0/24"], "allow_out": [sites[1].address]})
    assert statuses(box, *both) == ["403", "200"]

    box.update_network({"deny_out": EVERYTHING, "allow_out": ["one.e2b.test"]})
    assert statuses(box, *both, "http://leak.e2b.test") == ["200", "403", "403"]
    assert "leak.e2b.test" not in internet.asked
    box.update_network({"allow_internet_access": False})
    assert statuses(box, *both) == ["403", "403"]
    assert box.get_info().allow_internet_access is False


def test_transforms_set_headers_on_https_alone(box, sites):
    def setting(headers):
        return [{"transform": {"headers": headers}}]

    secret = e2b.Secret.create("e2b-token", "hunter2")
    rules = {
        "*.e2b.test": setting({"X-Key": "plain {secret}"}),
        "one.e2b.test": setting({"X-Key": f"Bearer {e2b.Secret.fill(secret)}"}),
    }
    box.update_network({"rules": rules})
    assert box.get_info().network["rules"] == rules
    assert statuses(box, "https://one.e2b.test", "http://one.e2b.test", "https://two.e2b.test") == ["200"] * 3
    assert [request.headers["X-Key"] for request in sites[0].requests[-2:]] == ["Bearer hunter2", "from the guest"]
    assert sites[1].requests[-1].headers["X-Key"] == "plain {secret}"

    assert e2b.Secret.destroy("e2b-token")
    with pytest.raises(e2b.SandboxException, match="e2b-token"):
        box.update_network({"rules": rules})
