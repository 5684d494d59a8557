"""Ordinary tools in a guest reach allowed hosts with no flags and no proxy variables, also under sudo."""

import hashlib
import os

import pytest
from support.package import run, serve_deb, serve_git, serve_wheel

pytestmark = pytest.mark.long

HOST = "tools.test"
TOKEN = "tools-token-" + os.urandom(8).hex()
AS_USER_AND_ROOT = pytest.mark.parametrize("sudo", ["", "sudo "], ids=["user", "sudo"])
GIT = "git -c user.name=test -c user.email=test@tools.test"


@pytest.fixture(scope="module")
def site(internet):
    return internet.site(HOST)


@pytest.fixture(scope="module")
def box(net_stack, site):
    api = net_stack.api
    api.post("/v1/secrets", {"name": "tools-git", "value": TOKEN}, expect=201)
    policy = {
        "egress": {"default_action": "deny", "allow": [{"domain": site.names[0]}]},
        "credentials": [{"secret": "tools-git", "host": HOST, "path_prefix": "/git/", "env": "GIT_TOKEN"}],
    }
    with api.create(resources={"memory_mib": 256}, network_policy=policy) as sandbox:
        yield sandbox
    api.delete("/v1/secrets/tools-git")


@AS_USER_AND_ROOT
def test_curl_and_urllib(box, sudo):
    fetch = f"import urllib.request as r; print(r.urlopen('https://{HOST}/').read().decode(), end='')"
    assert box.sh(f"{sudo}curl -fsS https://{HOST}/") == f"hello from {HOST}"
    assert box.sh(f'{sudo}python3 -c "{fetch}"') == f"hello from {HOST}"


def test_the_chain_is_the_sandboxes_own_and_strictly_valid(box):
    box.sh(f"openssl s_client -connect {HOST}:443 </dev/null | openssl x509 >leaf.pem")
    verify = f"openssl verify -x509_strict -purpose sslserver -verify_hostname {HOST} -no-CApath -no-CAstore"
    assert box.sh(f'{verify} -CAfile "$NODE_EXTRA_CA_CERTS" leaf.pem') == "leaf.pem: OK\n"


def test_git_pushes_and_clones_a_private_repository_with_a_placeholder(box, site, tmp_path):
    run("git", "init", "--bare", "--initial-branch=main", tmp_path / "private.git")
    serve_git(site, tmp_path, TOKEN)
    url = f"https://agent:$GIT_TOKEN@{HOST}/git/private.git"
    assert box.exec(["git", "ls-remote", f"https://agent:guess@{HOST}/git/private.git"]).exit_code != 0

    # Above 1 MiB git sends its request in chunks.
    box.sh(f"git init -b main work && cd work && head -c 1200K /dev/urandom >data && git add . && {GIT} commit -m one")
    box.sh(f'git -C work push "{url}" main')
    pushed = run("git", "-C", tmp_path / "private.git", "show", "main:data")
    cloned = box.sh(f'sudo git clone "{url}" copy && sha256sum copy/data')
    assert cloned.split()[0] == hashlib.sha256(pushed).hexdigest()
    assert TOKEN not in box.sh("env; cat copy/.git/config")


@AS_USER_AND_ROOT
def test_pip_installs(box, site, sudo):
    name = "forroot" if sudo else "foruser"
    serve_wheel(site, name)
    box.sh(f"{sudo}pip install --index-url https://{HOST}/simple {name}")
    assert box.sh(f"python3 -m {name}") == f"{name} works\n"


def test_apt_installs(box, site, tmp_path):
    serve_deb(site, tmp_path)
    source = f"deb [trusted=yes] https://{HOST}/apt ./"
    box.sh(f"rm /etc/apt/sources.list.d/*; echo '{source}' >/etc/apt/sources.list", user="root")
    box.sh("sudo apt-get update && sudo apt-get install -y greeting")
    assert box.sh("cat /greeting") == "installed"


def test_trust_outlasts_a_kill_and_is_not_doubled(box):
    box.act("kill")
    box.act("start")
    assert box.sh(f"curl -fsS https://{HOST}/") == f"hello from {HOST}"
    assert box.sh('sudo sh -c \'grep -cF "$(sed -n 3p "$NODE_EXTRA_CA_CERTS")" "$SSL_CERT_FILE"\'') == "1\n"
