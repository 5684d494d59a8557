"""Agents' traffic leaves by its own way, and stays off the platform's addresses."""

import pytest
from harness.internet import DNS_ADDRESS, Site, run
from support.api import add_tenant

pytestmark = pytest.mark.long

EGRESS_ADDRESS = "198.51.100.3"
PRIVATE, PRIVATE_IN_FLEET = "10.77.0.5", "10.77.0.6"


@pytest.fixture(scope="module")
def sites(internet):
    """By address. Each answers with the address that asked. The host's best route to them is a dead end."""
    run(f"ip address add {EGRESS_ADDRESS}/24 dev outside")
    run(f"ip route add 10.77.0.0/16 via {DNS_ADDRESS}")
    run("ip link add platform up type bridge")
    run("ip route add 10.77.0.0/24 dev platform")
    made = {}
    for address in (PRIVATE, PRIVATE_IN_FLEET):
        internet.run_inside(f"ip address add {address}/32 dev inside")
        made[address] = Site(internet, address, ["apart.test"], internet.certificate("apart.test"))
        made[address].routes[""] = lambda handler: handler.reply(handler.connection.getpeername()[0])
    yield made
    run("ip link delete platform")
    run("ip route delete 10.77.0.0/16")
    run(f"ip address delete {EGRESS_ADDRESS}/24 dev outside")


def test_a_private_range_opens_for_one_tenant_by_the_egress_and_never_the_fleets(make_stack, internet, sites):
    settings = {
        "BERTH_WORKER_WARM_POOL": "0",
        "BERTH_GATEWAY_EGRESS_INTERFACE": "outside",
        "BERTH_GATEWAY_EGRESS_ADDRESS": EGRESS_ADDRESS,
        "BERTH_GATEWAY_FLEET_ADDRESSES": f"{PRIVATE_IN_FLEET}/32",
        "BERTH_GATEWAY_ALLOW_PRIVATE": f"{PRIVATE_IN_FLEET}/32",
    }
    stack = make_stack(internet.settings | settings)
    policy = {"egress": {"default_action": "deny", "allow": [{"cidr": "10.77.0.0/24"}]}}
    trusted = add_tenant(stack, allow_private=["10.77.0.0/24"])

    def answer(sandbox, address):
        return sandbox.exec(["curl", "-sf", f"http://{address}/"]).stdout.decode()

    with trusted.create(network_policy=policy) as insider, stack.api.create(network_policy=policy) as outsider:
        assert answer(insider, PRIVATE) == EGRESS_ADDRESS
        assert answer(outsider, PRIVATE) == answer(insider, PRIVATE_IN_FLEET) == ""
        stack.api.patch(f"/v1/tenants/{trusted.tenant_id}", {"allow_private": []}, expect=200)
        assert answer(insider, PRIVATE) == ""
    assert [site.accepted for site in sites.values()] == [1, 0]
