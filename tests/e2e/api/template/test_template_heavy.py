"""matplotlib and Docker in the built-in templates. `make test-templates` runs these."""

import base64
import contextlib
import os

import e2b_code_interpreter
import pytest
from harness import scaled
from harness.e2b_clients import pointed_at
from harness.images import PASSWORD, USER, Image, Registry, busybox_root
from support.template import templates_removed

pytestmark = pytest.mark.skipif(not os.environ.get("HEAVY_TEMPLATES"), reason="`make test-templates` runs it")

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])\nplt.show()"
TRUST = "-v /etc/ssl/certs/ca-certificates.crt:/etc/ssl/certs/ca-certificates.crt:ro"


@pytest.fixture(autouse=True)
def tidy(net_stack):
    with templates_removed(net_stack):
        yield


def test_the_interpreter_plots_restarts_and_runs_bash(net_stack):
    create = e2b_code_interpreter.Sandbox.create
    with pointed_at(net_stack), create(timeout=3600, request_timeout=scaled(300)) as sandbox, create() as other:
        draw = "import random\nrandom.random()"
        assert sandbox.run_code(draw).text != other.run_code(draw).text
        (plot,) = sandbox.run_code(PLOT, timeout=scaled(300)).results
        assert base64.b64decode(plot.png).startswith(b"\x89PNG")
        table = sandbox.run_code("import pandas\npandas.DataFrame({'a': [1]})", timeout=scaled(300))
        assert "<table" in table.results[0].html

        (context,) = sandbox.list_code_contexts()
        sandbox.restart_code_context(context)
        assert sandbox.run_code("plt").error.name == "NameError"
        assert sandbox.run_code("import os\nos._exit(1)").error.name == "KernelDied"
        assert sandbox.run_code("6 * 7").text == "42"
        assert sandbox.run_code("echo $((6 * 7))", language="bash").logs.stdout == ["42\n"]


def test_docker_pulls_builds_and_runs_under_an_allow_list_and_through_a_fork(net_stack, internet, tmp_path):
    internet.site("allowed.test", "denied.test")
    allowed = [{"domain": name} for name in ("docker.test", "allowed.test")]
    policy = {"egress": {"default_action": "deny", "allow": allowed}}
    with (
        contextlib.closing(Registry(internet, "docker.test", tmp_path)) as registry,
        net_stack.api.create(template="dev", network_policy=policy) as sandbox,
    ):
        assert sandbox.sh("echo 'int main(){return 42;}' | cc -xc - && ./a.out; node -p $?") == "42\n"
        name = registry.push("tiny", Image(busybox_root(), Env=["PATH=/bin"]))
        sandbox.sh(
            f"docker login -u {USER} --password-stdin docker.test && docker pull {name}", input=PASSWORD.encode()
        )
        dockerfile = f"FROM {name}\nRUN wget -O /page http://allowed.test/ && ! wget http://denied.test/\n"
        dockerfile += "RUN --mount=type=secret,id=ca,target=/ca.crt grep -q CERTIFICATE /ca.crt\n"
        secret = "--secret id=ca,src=/etc/ssl/certs/ca-certificates.crt"
        sandbox.sh(f"docker build {secret} -t mine -", input=dockerfile.encode())
        assert sandbox.sh("docker run --rm mine cat /page") == "hello from allowed.test"

        # The sandbox's own curl stands in for an image's: it is given /usr, but not /etc.
        curl = (
            "docker run --rm -v /usr:/usr:ro -v /usr/lib:/lib:ro -v /usr/lib64:/lib64:ro {} mine /usr/bin/curl -sS {}"
        )
        assert sandbox.exec(["sh", "-c", curl.format("", "https://allowed.test/")]).exit_code in (60, 77)
        assert sandbox.sh(curl.format(TRUST, "https://allowed.test/")) == "hello from allowed.test"

        sandbox.sh("docker run -d --name web -p 8080:80 mine httpd -f -h /")
        (forked,) = net_stack.api.post(f"{sandbox.path}:fork", {}, expect=201, timeout=300).json["sandboxes"]
        with type(sandbox)(net_stack.api, forked["id"]) as child:
            assert child.sh("curl -sS --retry 20 --retry-all-errors localhost:8080/page") == "hello from allowed.test"
            assert child.sh("docker exec web wget -qO- http://allowed.test/") == "hello from allowed.test"
            child.sh(f"docker pull {registry.push('other', Image({'a': 'b'}))}")
