"""A sandbox that uses a secret, for the tests of what must not lose or leak one."""

HOST = "secret-upstream.test"


class SecretUser:
    """A new tenant's sandbox, whose requests to one site carry the secret `token`."""

    def __init__(self, fleet, on=None):
        self.site = fleet.internet.site(HOST)
        self.tenant = fleet.new_tenant()
        self.tenant.post("/v1/secrets", {"name": "token", "value": "the value"}, expect=201)
        grant = {"secret": "token", "host": HOST, "header": "X-Key", "format": "{secret}", "allow_plaintext": True}
        policy = {"egress": {"default_action": "deny", "allow": [{"domain": HOST}]}, "credentials": [grant]}
        self.sandbox = fleet.create(on, api=self.tenant, network_policy=policy)

    def uses_it(self):
        self.site.requests.clear()
        self.sandbox.sh(f"curl -sSf http://{HOST}/")
        return self.site.requests[-1].headers["X-Key"] == "the value"
