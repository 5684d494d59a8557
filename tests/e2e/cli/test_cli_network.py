"""--allow, --secret, and the policy, secret and audit verbs."""

import hashlib
import json
import subprocess

import pexpect
import pytest
from harness import scaled

VALUE = "value-that-no-guest-sees"


@pytest.fixture(scope="module")
def cli(net_stack):
    return net_stack.cli


@pytest.fixture(scope="module")
def site(internet):
    return internet.site("open.cli.test", "shut.cli.test")


@pytest.fixture(scope="module")
def box(cli):
    made = cli("create", check=True).stdout.strip()
    yield made
    cli("rm", made, check=True)


@pytest.fixture(scope="module")
def export(cli, box):
    for _ in range(3):
        cli("exec", box, "true", check=True)
    return [json.loads(line) for line in cli("audit", "--json", box, check=True).stdout.splitlines()]


def test_run_allows_one_host_and_names_the_flag_for_another(cli, site):
    script = "curl -sf http://open.cli.test; curl -sf http://shut.cli.test; curl -sf http://shut.cli.test:81; "
    script += f"curl -sf -H 'Host: $(id)' http://{site.address}"
    done = cli("run", "--allow", "open.cli.test", "sh", "-c", script)
    assert done.stdout == "hello from open.cli.test"
    assert "refused a connection to shut.cli.test:80" in done.stderr
    advice = done.stderr.splitlines()[-1]
    assert "add: --allow shut.cli.test --allow shut.cli.test:81" in advice
    assert "$" not in advice and "open.cli.test" not in done.stderr


def test_a_secret_is_used_without_being_seen(cli, site):
    cli("secret", "set", "cli-key", input="old\n", check=True)
    assert json.loads(cli("secret", "set", "--json", "cli-key", input=f"{VALUE}\r\n").stdout)["version"] == 2
    assert "cli-key" in cli("secret", "ls", "-q").stdout.split()

    script = 'echo "$KEY"; curl -sSf -H "X-API-Key: $KEY" https://open.cli.test'
    done = cli("run", "--secret", "KEY=cli-key@open.cli.test", "sh", "-c", script, check=True)
    assert site.requests[-1].headers["X-API-Key"] == VALUE
    assert VALUE not in done.stdout + cli("secret", "ls", "--json").stdout

    assert cli("secret", "rm", "absent", "cli-key").returncode == 1
    assert "cli-key" not in cli("secret", "ls").stdout


def test_a_value_is_never_echoed_or_taken_as_an_argument(cli, net_stack):
    for args in (("secret", "set", "k", VALUE), ("secret", "set", f"k={VALUE}"), ("run", "--secret", VALUE, "true")):
        done = cli(*args)
        assert done.returncode != 0
        assert VALUE not in done.stderr
    assert "1 to 8192 bytes" in cli("secret", "set", "k", input="").stderr
    assert "1 to 8192 bytes" in cli("secret", "set", "k", input="x" * 8193).stderr

    with pexpect.spawn(str(net_stack.berth), ["secret", "set", "typed"], env=net_stack.env, timeout=scaled(60)) as tty:
        tty.expect("Value of typed: ")
        tty.sendline(VALUE)
        assert tty.read().split() == [b"typed"]
    cli("secret", "rm", "typed", check=True)


def test_a_policy_is_shown_replaced_and_added_to(cli, box, site, tmp_path):
    def fetch(host):
        return cli("exec", box, "curl", "-sf", f"http://{host}").returncode == 0

    assert json.loads(cli("policy", box, check=True).stdout)["egress"]["default_action"] == "deny"
    text = json.dumps({"egress": {"default_action": "Deny", "allow": [{"domain": "open.cli.test"}]}}, indent=1)
    (tmp_path / "policy").write_text(text, encoding="utf-8-sig", newline="\r\n")
    cli("policy", "set", box, "--policy", tmp_path / "policy", check=True)
    assert fetch("open.cli.test") and not fetch("shut.cli.test")

    shown = cli("policy", "show", box).stdout
    cli("policy", "set", box, "--policy", "-", "--allow", "shut.cli.test", input=shown, check=True)
    assert "absent" in cli("policy", "set", box, "--profile", "absent").stderr
    assert "--none" in cli("policy", "set", box).stderr
    assert fetch("open.cli.test") and fetch("shut.cli.test")

    cli("policy", "set", box, "--none", check=True)
    assert not fetch("open.cli.test")
    assert "deny GET open.cli.test:80/" in cli("audit", "--kind", "egress", "--verdict", "deny", box).stdout


def test_the_audit_log_is_followed_across_a_restart_of_the_api(cli, net_stack, box):
    with subprocess.Popen([net_stack.berth, "audit", "-f", box], env=net_stack.env, stdout=subprocess.PIPE) as follower:
        try:
            lines = [follower.stdout.readline()]
            net_stack.kill("berth-api")
            net_stack.wait_ready()
            cli("exec", box, "echo", "\x1b[2Jmarker", check=True)
            while lines[-1] and b"marker" not in lines[-1]:
                lines.append(follower.stdout.readline())
        finally:
            follower.kill()
    assert rb"echo \x1b[2Jmarker" in lines[-1]
    assert [int(line.split()[0]) for line in lines] == list(range(1, len(lines) + 1))


def verify(cli, lines, *options):
    return cli("audit", "verify", "--file", "-", *options, input="".join(json.dumps(line) + "\n" for line in lines))


def rechained(records):
    previous = "0" * 64
    for record in records:
        fields = {key: value for key, value in record.items() if key != "hash"} | {"prev_hash": previous}
        text = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        previous = hashlib.sha256(text.encode()).hexdigest()
        yield fields | {"hash": previous}


def test_an_untouched_log_verifies_against_the_pinned_key(cli, box, export, tmp_path):
    assert json.loads(cli("audit", "verify", "--json", box, check=True).stdout)["key_is_pinned"]
    done = verify(cli, export)
    assert (done.returncode, done.stderr) == (0, "")
    (tmp_path / "other").write_text("ab" * 32)
    assert "not signed" in verify(cli, export, "--key", tmp_path / "other").stderr
    assert "no key is pinned" in cli("audit", "verify", box, env={"BERTH_DIR": str(tmp_path)}, check=True).stderr


def test_every_kind_of_tampering_is_named(cli, export):
    first, second, *rest, seal = export
    altered = second | {"kind": "dns" if second["kind"] != "dns" else "exec"}
    for lines, words in (
        ([first, altered, *rest, seal], "record 2 was altered"),
        ([first, *rest, seal], "record 2 is missing"),
        ([second, *rest, seal], "record 1 is missing"),
        ([first, second, seal], "tail was cut"),
        ([first, second], "tail was cut"),
        ([*rechained([first, altered, *rest]), seal], "recomputed"),
        ([*export, second], "after the seal"),
    ):
        done = verify(cli, lines)
        assert done.returncode == 1
        assert words in done.stderr
