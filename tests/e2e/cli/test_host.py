"""berth up, down, env, status and doctor."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import ROOT, SERVICES, Api, Sandbox, scaled, wait_until
from harness.footprint import Footprint, find_run_dir, is_running

OWNER, STRANGER = 54321, 54322
LIGHT = {"BERTH_WORKER_WARM_POOL": "0", "BERTH_WORKER_DEFAULT_MEMORY_MIB": "256"}


def uid_of(pid):
    return int(re.search(r"^Uid:\t(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)[1])


def as_user(uid):
    return {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}


def install(stack):
    """Puts the programs where any user can run them, and makes the stack use those."""
    stack.scratch.chmod(0o755)
    programs = stack.scratch / "usr/local/bin"
    build = os.path.relpath(stack.bin_dir.parent, ROOT)
    make = ["make", "--silent", "--old-file=all", "-C", ROOT, f"BUILD={build}", f"DESTDIR={stack.scratch}"]
    subprocess.run([*make, "install"], check=True)
    stack.bin_dir, stack.berth = programs, programs / "berth"
    return make


def bus_access(stack):
    config = (stack.footprint.run_dir / "nats.conf").read_text()
    return re.search(r'127\.0\.0\.1:(\d+).*password: "(\w+)"', config, re.DOTALL).groups()


@contextlib.contextmanager
def bus_connection(stack, password=None):
    port, own_password = bus_access(stack)
    with socket.create_connection(("127.0.0.1", port), scaled(60)) as connection, connection.makefile("rb") as lines:
        lines.readline()
        hello = json.dumps({"user": "berth", "pass": password or own_password, "verbose": False})
        connection.sendall(f"CONNECT {hello}\r\n".encode())
        yield connection, lines


def start_job(sandbox):
    """Leaves something that only the sandbox's memory holds."""
    sandbox.sh("echo kept > file; setsid sleep 987654 >/dev/null 2>&1 &")


def assert_job_lives(sandbox):
    assert sandbox.sh("cat file; pgrep -cfx 'sleep 987654'") == "kept\n1\n"


def test_status_lists_every_service(stack):
    status = stack.status()
    assert set(status) == set(SERVICES)
    for name, service in status.items():
        assert service["ready"] is True
        assert Path(f"/proc/{service['pid']}/exe").readlink().name == name
        assert re.search(rf"^{name} +{service['pid']} +ready", stack.cli("status", check=True).stdout, re.MULTILINE)


def test_unprivileged_services_each_have_their_own_user(stack):
    uids = [uid_of(stack.pid(name)) for name in ("nats-server", "berth-api", "berth-scheduler", "berth-credbroker")]
    assert 0 not in uids
    assert len(set(uids)) == len(uids)


def test_the_bus_needs_a_password_that_others_cannot_see(stack):
    def answer_to(password):
        with bus_connection(stack, password) as (connection, lines):
            connection.sendall(b"PING\r\n")
            return lines.readline()

    _, password = bus_access(stack)
    assert answer_to(password) == b"PONG\r\n"
    assert b"Authorization Violation" in answer_to("wrong")
    for name in SERVICES:
        assert password not in Path(f"/proc/{stack.pid(name)}/cmdline").read_text()
    readable = [p for p in stack.footprint.run_dir.iterdir() if p.is_file() and p.stat().st_mode & 0o044]
    assert [path for path in readable if password in path.read_text()] == []


def test_env_is_for_a_shell(stack):
    script = 'eval "$(berth env)"; echo $BERTH_URL $E2B_API_URL $E2B_SANDBOX_URL $BERTH_API_KEY $E2B_API_KEY'
    env = {name: stack.env[name] for name in ("PATH", "BERTH_DIR")}
    words = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True, check=True).stdout.split()
    assert words == [stack.url] * 3 + [stack.key] * 2
    assert re.fullmatch("e2b_[0-9a-f]{40}", stack.key)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", stack.url)


def test_up_again_changes_nothing(stack, sandbox):
    before = stack.status(), stack.url, stack.key
    said = stack.up().stdout
    assert (stack.status(), stack.url, stack.key) == before

    described = sandbox.get()
    assert f"already up at {stack.url}" in said
    assert f"Driver: {described['driver']} ({described['accel']})" in said
    assert ("not a security boundary" in said) == (described["accel"] != "kvm")

    refused = stack.cli("up", "--port", 9)
    assert (refused.returncode, stack.status()) == (1, before[0])
    assert "already up on port" in refused.stderr


def test_a_directory_that_is_not_up(make_stack):
    stack = make_stack(up=False)
    for verb in ("env", "status", "ls"):
        done = stack.cli(verb)
        assert (done.returncode, done.stdout) == (1, "")
        assert f"sudo berth up --dir {stack.dir}" in done.stderr
    assert [(s["pid"], s["ready"]) for s in stack.status().values()] == [(None, False)] * len(SERVICES)
    assert "not up" in stack.down().stdout
    assert not stack.dir.exists()


@pytest.mark.parametrize(
    ("config", "env", "expected"),
    [
        (b"[worker]\nwarm_pool = 1\nwarm_poll = 2\n", {}, r'berth\.ini:3: unknown key "warm_poll"'),
        (b"\xef\xbb\xbf[worker]\r\n\r\ndriver = docker\r\n", {}, r'berth\.ini:3: worker\.driver: "docker" is not'),
        (b"[api]\ncolour = red\n", {}, r'berth\.ini:2: unknown key "colour"'),
        (b"[up]\ncolour = red\n", {}, r'berth\.ini:2: unknown key "colour"'),
        (b"[wroker]\ndriver = auto\n", {}, r"berth\.ini:2: .*\[wroker\]"),
        (b"[worker]\nwarm_pool\n", {}, r"berth\.ini:2: expected"),
        (b"[api]\nlisten = 127.0.0.1:1\n", {}, r"berth\.ini:2: api\.listen: `berth up` sets this"),
        (b"", {"BERTH_WORKER_WARM_POOL": "many"}, r'BERTH_WORKER_WARM_POOL: .*"many"'),
        (b"", {"BERTH_BUS_URL": "nats://127.0.0.1:1"}, r"BERTH_BUS_URL: .*`berth up` sets this"),
        (b"[worker]\nimages_dir = /nonexistent\n", {"BERTH_WORKER_IMAGES_DIR": None}, r"is missing\n.*make setup"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_made(make_stack, config, env, expected):
    stack = make_stack(config=config, up=False)
    up, doctor = stack.cli("up", env=env), stack.cli("doctor", env=env)
    assert (up.returncode, doctor.returncode) == (1, 1)
    assert re.search(expected, up.stderr)
    assert re.search(expected, doctor.stdout)
    assert not stack.is_up
    assert [path.name for path in stack.dir.iterdir()] == ["berth.ini"]


@pytest.mark.parametrize("port", ["65536", "-1", "http", ""])
def test_a_bad_port_is_refused(make_stack, port):
    stack = make_stack(up=False)
    done = stack.cli("up", f"--port={port}")
    assert done.returncode != 0
    assert "--port" in done.stderr
    assert not stack.dir.exists()


def test_a_port_in_use_is_named(make_stack):
    stack = make_stack(up=False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        done = stack.cli("up", "--port", port)
    assert done.returncode == 1
    assert re.search(rf"127\.0\.0\.1:{port}.*in use", done.stderr)
    assert not stack.is_up


def test_doctor_passes_this_host_and_names_fixes(stack):
    def findings(done):
        return {finding["name"]: finding for finding in json.loads(done.stdout)["checks"]}

    assert {f["verdict"] for f in findings(stack.cli("doctor", "--json", check=True)).values()} <= {"ok", "warning"}

    absent = {f"BERTH_WORKER_{key}": "/nonexistent" for key in ("QEMU", "FIRECRACKER", "IMAGES_DIR")}
    done = stack.cli("doctor", "--json", env=absent | {"BERTH_WORKER_DRIVER": "firecracker"})
    fixes = {name: finding["fix"] for name, finding in findings(done).items() if finding["verdict"] == "problem"}
    assert done.returncode == 1
    assert set(fixes) == {"qemu", "firecracker", "images"}
    assert "apt-get install" in fixes["qemu"]
    assert "/usr/local/bin/jailer" in fixes["firecracker"]
    assert "make setup" in fixes["images"]


def start_up_command(stack):
    """Returns the command, once it has started the worker, and the stack's footprint."""
    command = subprocess.Popen(
        [stack.berth, "up", "--port", "0"], env=stack.env | stack.settings, stderr=subprocess.PIPE, text=True
    )
    wait_until(lambda: stack.pid("berth-vmm-worker"), "the worker to start")
    return command, Footprint(stack.dir, find_run_dir(stack.dir))


def test_an_up_that_fails_names_the_cause_and_leaves_nothing(make_stack):
    stack = make_stack({"BERTH_WORKER_DRIVER": "qemu-tcg", "BERTH_WORKER_QEMU": "/bin/false"}, up=False)
    done = stack.cli("up", "--port", 0, env=stack.settings)
    assert done.returncode == 1
    assert "berth-vmm-worker failed: " in done.stderr
    assert "/bin/false" in done.stderr
    assert not stack.is_up
    started = [int(pid) for pid in re.findall(r"process (\d+)", stack.log("supervisor"))]
    assert started and not any(map(is_running, started))


@pytest.mark.slow
def test_an_interrupted_up_leaves_nothing(make_stack):
    stack = make_stack(LIGHT, up=False)
    command, footprint = start_up_command(stack)
    wait_until(footprint.vms, "the template to boot")
    command.send_signal(signal.SIGINT)
    assert "interrupted" in command.communicate(timeout=scaled(120))[1]
    assert command.returncode == 1
    assert footprint.remains() == {}


@pytest.mark.slow
def test_two_directories_started_at_once_stay_apart(make_stack):
    """One is installed, for a user who came through sudo. The other has a path that is as awkward as can be."""
    plain = make_stack(LIGHT, up=False)
    make = install(plain)
    config = b"\xef\xbb\xbf[worker]\r\nwarm_pool = 0\r\ndefault_memory_mib = 128 ; small\r\n"
    awkward = make_stack(config=config, up=False, name=f'{"long " * 40}/it\'s "quoted", $é {"x" * 200}')
    with ThreadPoolExecutor() as threads:
        ups = [
            threads.submit(plain.cli, "up", env=LIGHT | {"SUDO_UID": str(OWNER)}, umask=0o077, check=True),
            threads.submit(awkward.cli, "up", check=True),
        ]
        said = [up.result().stdout for up in ups]
    plain.attach()
    awkward.attach()

    assert "http://127.0.0.1:8080" in (plain.url, awkward.url)
    assert plain.url != awkward.url
    assert uid_of(plain.pid("berth-api")) != uid_of(awkward.pid("berth-api"))
    Api(plain.url, awkward.key).get("/v1/sandboxes", expect=401)
    hint = re.search(r"with: (eval .*)", said[1])[1]
    env = {"PATH": awkward.env["PATH"]}
    assert subprocess.check_output(["sh", "-c", f"{hint}; echo $BERTH_URL"], env=env, text=True) == awkward.url + "\n"

    with awkward.api.create() as sandbox:
        assert int(sandbox.sh("free -m | awk '/Mem/ { print $2 }'")) <= 128
        assert plain.api.sandboxes() == []
    awkward.down()

    no_variables = {"BERTH_URL": None, "BERTH_API_KEY": None}
    assert plain.cli("run", "--", "echo", "hi", env=no_variables, check=True, **as_user(OWNER)).stdout == "hi\n"
    assert plain.key in plain.cli("env", check=True, **as_user(OWNER)).stdout
    assert plain.cli("status", check=True, **as_user(STRANGER)).stdout.count("ready") == len(SERVICES)
    assert plain.cli("doctor", **as_user(OWNER)).stdout.count("\n") > 10
    for verb in ("env", "ls"):
        done = plain.cli(verb, env=no_variables, **as_user(STRANGER))
        assert (done.returncode, done.stdout) == (1, "")
        assert "another user's" in done.stderr
    for verb in ("up", "down"):
        assert f"run `sudo berth {verb} --dir {plain.dir}`" in plain.cli(verb, **as_user(OWNER)).stderr

    plain.down()
    subprocess.run([*make, "uninstall"], check=True, stdout=subprocess.DEVNULL)
    assert [path for path in (plain.scratch / "usr").rglob("*") if path.is_file()] == []


@pytest.fixture(scope="module")
def own(make_module_stack):
    """A stack that the tests below stop and break, and bring back."""
    return make_module_stack(LIGHT | {"BERTH_UP_LOG_MIB": "1", "BERTH_UP_POOL_MIB": "2048"})


@pytest.fixture(scope="module")
def job(own):
    sandbox = own.api.create()
    start_job(sandbox)
    return sandbox


def test_profiles_follow_the_hosts_tools_and_spare_the_operators_files(own):
    profiles = own.dir / "profiles"
    tools = own.scratch / "tools"
    tools.mkdir()
    # A fake, since a host need not have npm.
    (tools / "npm").write_text("#!/bin/sh\necho https://name:password@NPM.test/path\n")
    (tools / "npm").chmod(0o755)
    mirrors = {
        "PATH": f"{tools}:{own.env['PATH']}",
        "PIP_INDEX_URL": "https://pip.test:8443/simple",
        "PIP_EXTRA_INDEX_URL": "http://198.51.100.7/a http://198.51.100.7/b file:///wheels",
    }

    def allowed(name):
        return json.loads((profiles / f"{name}.json").read_text())["egress"]["allow"]

    assert allowed("apt")
    by_default = allowed("pip")[:2]
    own.down()
    for path in profiles.iterdir():
        path.unlink()
    (profiles / "apt.json").write_text('{"egress": {"default_action": "deny", "allow": [{"domain": "own.test"}]}}')
    own.up(env=mirrors)

    assert allowed("apt") == [{"domain": "own.test"}]
    assert allowed("npm") == [{"domain": "npm.test"}]
    assert allowed("pip")[:4] == [
        *by_default,
        {"domain": "pip.test", "ports": [8443]},
        {"ip": "198.51.100.7", "ports": [80]},
    ]
    with own.api.create(network_policy={"profile": ["apt", "pip", "npm"]}) as sandbox:
        assert sandbox.state == "running"


def test_the_supervisor_holds_nothing_of_its_caller(own):
    supervisor = own.pid("supervisor")
    assert os.getsid(supervisor) == supervisor
    assert Path(f"/proc/{supervisor}/cwd").readlink() == Path("/")
    names = [entry.partition("=")[0] for entry in Path(f"/proc/{own.pid('berth-api')}/environ").read_text().split("\0")]
    assert "BERTH_WORKER_WARM_POOL" in names
    assert "PYTEST_CURRENT_TEST" not in names


def test_a_service_that_dies_is_restarted_whatever_the_file_now_says(own, job):
    config = own.dir / "berth.ini"
    good = config.read_text()
    config.write_text("[half written")
    before = own.status()
    own.kill("berth-scheduler")
    own.wait_ready()
    config.write_text(good)

    after = own.status()
    assert [name for name in SERVICES if after[name] != before[name]] == ["berth-scheduler"]
    assert after["berth-scheduler"]["restarts"] == before["berth-scheduler"]["restarts"] + 1
    assert "berth-scheduler was killed by signal 9" in own.log("supervisor")


def test_logs_are_bounded(own):
    with open(f"/proc/{own.pid('berth-vmm-worker')}/fd/2", "w") as output:
        output.write(("x" * 99 + "\n") * 50_000 + "the end\n")
    wait_until(lambda: "the end" in own.log("berth-vmm-worker"))
    sizes = [path.stat().st_size for path in (own.dir / "logs").glob("berth-vmm-worker*")]
    assert len(sizes) == 2
    assert max(sizes) <= 1 << 20


@pytest.mark.nested
def test_down_and_up_keep_sandboxes_key_and_port(own, job):
    access = own.url, own.key
    own.down()
    own.up()
    assert (own.url, own.key) == access
    assert job.state == "suspended"
    assert_job_lives(job)


def test_up_after_the_supervisor_was_killed_adopts_the_vms(own, job):
    assert_job_lives(job)
    vms, old_services = own.footprint.vms(), [own.pid(name) for name in SERVICES]
    own.kill("supervisor")
    done = own.cli("status")
    assert done.returncode == 1
    assert "supervisor is gone" in done.stderr

    own.up()
    assert not any(map(is_running, old_services))
    assert_job_lives(job)
    assert own.footprint.vms() == vms


def test_down_after_the_supervisor_was_killed_still_saves_the_sandboxes(own, job):
    assert_job_lives(job)
    own.kill("supervisor")
    own.kill("berth-vmm-worker")
    own.down()
    own.up()
    assert_job_lives(job)


@pytest.mark.slow
def test_down_works_from_another_network(own, job):
    assert_job_lives(job)
    subprocess.run(["unshare", "--net", "--mount", own.berth, "down"], env=own.env, check=True)
    assert own.footprint.remains() == {}
    own.up()
    assert_job_lives(job)


@pytest.mark.slow
def test_up_works_where_the_cgroups_are_hidden(own, job):
    """As they are under `ip netns exec`, in a mount namespace that `down` does not share."""
    own.down()
    script = 'umount --lazy /sys/fs/cgroup && exec "$0" up'
    subprocess.run(["unshare", "--mount", "sh", "-c", script, own.berth], env=own.env | own.settings, check=True)
    own.attach()
    assert_job_lives(job)
    assert len(own.footprint.cgroups()) == 1
    own.down()
    own.up()


@pytest.mark.slow
def test_a_moved_directory_keeps_its_sandboxes(own, job, make_stack):
    moved = make_stack(LIGHT, up=False)
    own.dir.rename(moved.dir)
    refused = moved.cli("up")
    moved.dir.rename(own.dir)
    assert refused.returncode == 1
    assert "already up under another name" in refused.stderr

    own.down()
    own.dir.rename(moved.dir)
    moved.up("--port", own.url.rpartition(":")[2])
    assert_job_lives(Sandbox(moved.api, job.id))
    moved.down()
    moved.dir.rename(own.dir)
    own.up()


@pytest.mark.slow
def test_up_revives_a_worker_that_was_left_evacuated(own, job):
    """That is what a `down` leaves which is killed half way."""
    with bus_connection(own) as (connection, lines):
        connection.sendall(b"SUB done 1\r\nPUB worker.local.evacuate done 0\r\n\r\n")
        assert any(line.startswith(b"MSG done") for line in lines)
    own.up()
    assert_job_lives(job)


@pytest.mark.slow
def test_down_loses_no_sandbox_to_a_full_pool_unless_forced(own, job):
    job.sh("sync")
    filler = own.footprint.pool / "filler"
    subprocess.run(
        ["fallocate", "--length", str(shutil.disk_usage(filler.parent).free - (8 << 20)), filler], check=True
    )
    refused = own.cli("down")
    assert refused.returncode == 1
    assert job.id in refused.stderr
    assert "no space" in refused.stderr
    assert "--force" in refused.stderr
    assert_job_lives(job)

    assert job.id in own.down("--force").stderr
    own.up()
    (own.footprint.pool / "filler").unlink()
    job.act("start")
    assert job.sh("cat file") == "kept\n"


def test_down_cleans_up_after_a_directory_that_was_removed(own):
    shutil.rmtree(own.dir)
    own.down()
    assert not own.dir.exists()
