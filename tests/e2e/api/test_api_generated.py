"""Schemathesis makes requests from the served description, valid and not. None may get a 5xx."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness import scaled
from support.api import add_tenant, unknown
from support.strain import unharmed

SEED = 1
HOOKS = Path(__file__).with_name("schemathesis_hooks.py")
# With a real sandbox these never end, or end it, or are answered by whatever listens in it.
UNFIT_FOR_A_SANDBOX = r"stream$|lifecycle-events$|/proxy|:(pause|suspend|stop|kill|rollback|set_timeout)$"


def generate(api, directory, effort, *selection, **parameters):
    """`parameters` fix those of the paths."""
    parameters = {"key_id": unknown("key")} | parameters
    config, record = directory / "schemathesis.toml", directory / "requests.har"
    fixed = "".join(f'"path.{name}" = "{value}"\n' for name, value in parameters.items())
    config.write_text(f'hooks = "{HOOKS}"\n[parameters]\n{fixed}')
    phases, examples = effort
    options = {
        "header": f"Authorization: Bearer {api.key}",
        "checks": "not_a_server_error",
        "seed": SEED,
        "phases": phases,
        "max-examples": examples,
        "generation-database": "none",
        "generation-with-security-parameters": "false",
        "suppress-health-check": "all",
        "warnings": "off",
        "request-timeout": scaled(60),
        "report-har-path": record,
    }
    argv = [Path(sys.executable).with_name("schemathesis"), "--config-file", config, "run", f"{api.url}/openapi.json"]
    argv += [f"--{name}={value}" for name, value in options.items()]
    done = subprocess.run([*argv, "--no-shrink", *selection], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20000:] + done.stderr
    statuses = [entry["response"]["status"] for entry in json.loads(record.read_text())["log"]["entries"]]
    print(f"{len(statuses)} requests, of which {sum(status < 300 for status in statuses)} succeeded")
    assert {status // 100 for status in statuses} == {2, 4}
    # Or the run proves nothing.
    api.get("/v1/tenant", expect=200)


def generate_for_a_tenant(stack, directory, effort):
    # The bus stores a record for each idempotency key.
    with unharmed(stack, api_mib=64, others_mib=128):
        # No sandbox fits this quota, so none of the creates costs a VM.
        generate(add_tenant(stack, quota={"memory_mib": 1}), directory, effort)


@pytest.mark.long
def test_a_few_requests_to_every_route(stack, tmp_path):
    generate_for_a_tenant(stack, tmp_path, ("fuzzing", 3))


@pytest.mark.slow
class TestAtLength:
    EFFORT = "examples,coverage,fuzzing", 15

    @pytest.fixture(scope="class")
    @classmethod
    def stack(cls, make_module_stack):
        return make_module_stack({"BERTH_WORKER_WARM_POOL": "0"})

    def test_every_route(self, stack, tmp_path):
        generate_for_a_tenant(stack, tmp_path, self.EFFORT)

    def test_the_routes_of_a_running_sandbox(self, stack, tmp_path):
        tenant = add_tenant(stack, quota={"sandboxes": 1})
        with tenant.create() as sandbox:
            selection = (
                r"--include-path-regex=^/sandboxes/\{sandbox_id\}[/:]",
                f"--exclude-path-regex={UNFIT_FOR_A_SANDBOX}",
            )
            generate(tenant, tmp_path, self.EFFORT, *selection, sandbox_id=sandbox.id)
            assert sandbox.sh("echo well") == "well\n"
        for snapshot in tenant.pages("/v1/snapshots"):
            tenant.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)

    def test_the_operators_routes(self, stack, tmp_path):
        selection = "--include-path-regex=^/(tenants|connections|usage|audit-logs|hosts)"
        generate(stack.api, tmp_path, self.EFFORT, selection, tenant=add_tenant(stack).tenant_id, host="absent")
