"""What is shipped, with no checkout in sight. `make test-packages` builds the images first."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import ROOT, Api, scaled, wait_until

PODMAN = "podman --root /var/cache/berth/containers --runtime runc --cgroup-manager cgroupfs --events-backend none"
UNITS = [f"berth-{name}" for name in ("bus", "credbroker", "scheduler", "api", "gateway", "vmm-worker")]
EMULATION = """[worker]
driver = qemu-tcg
allow_emulation = yes
allow_unfiltered_vmm = yes
warm_pool = 0
cgroup = {cgroup}
"""
PROPAGATIONS = {"Bidirectional": "rshared", "HostToContainer": "rslave", None: "rprivate"}


def output(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=scaled(400), **options)
    assert done.returncode == 0, f"{argv} gave {done.returncode}: {done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


def podman(*args):
    return output(*PODMAN.split(), *args)


@contextlib.contextmanager
def container(*args):
    """In this run's network namespace."""
    limits = ("--ulimit=nofile=4096", "--ulimit=nproc=4096")
    name = podman("run", "--detach", "--network=host", *limits, *args).strip()
    try:
        yield name
    except BaseException:
        subprocess.run([*PODMAN.split(), "logs", "--tail=30", name])
        raise
    finally:
        podman("rm", "--force", "--volumes", "--time=30", name)


def remove_cgroups(name):
    """They are outside every container."""
    for top in (*Path("/sys/fs/cgroup").glob(name), *Path("/sys/fs/cgroup").glob(f"*/{name}")):
        for directory, *_ in os.walk(top, topdown=False):
            os.rmdir(directory)


@pytest.fixture
def cgroup():
    name = f"berth-test-{secrets.token_hex(4)}"
    yield name
    remove_cgroups(name)


def test_the_packages_run_a_command_through_their_units_and_survive_an_upgrade(cgroup):
    # The container gets the devices that exist when it starts.
    output("losetup", "--find")
    options = ("--privileged", "--systemd=always", "--volume=/var/lib/berth")
    with container(*options, "berth-systemd") as machine:

        def sh(script):
            journal = "journalctl --no-pager --lines=40 >&2"
            return podman("exec", machine, "bash", "-o", "pipefail", "-c", f"({script}) || {{ {journal}; exit 1; }}")

        wait_until(lambda: sh("systemctl is-active multi-user.target"), "systemd to boot")
        # systemd does this on a real machine, and not in a container.
        sh("mount --make-rshared /")
        sh("berth pool init")
        sh(f"printf %b {json.dumps(EMULATION.format(cgroup=cgroup))} > /etc/berth/pool/hosts.ini")
        assert "has joined" in sh("berth pool invite one --role all | berth host join")
        key = sh("berth api-key default --operator").strip()
        client = f"export BERTH_URL=http://127.0.0.1:8080 BERTH_API_KEY={key};"
        assert "Linux" in sh(f"{client} berth run -- uname -a")

        for unit in ("berth-bus", "berth-credbroker", "berth-scheduler", "berth-api"):
            assert sh(f"ps -o user:20= -p $(systemctl show --value -p MainPID {unit})").strip() == unit
        assert sh("systemd-analyze verify /lib/systemd/system/berth-*.service 2>&1") == ""

        api = Api("http://127.0.0.1:8080", key)
        sandbox = api.create()
        sandbox.sh("echo kept > /dev/shm/note")
        before = sh(f"systemctl show --value -p MainPID {' '.join(UNITS)}").split()
        sh("dpkg --install /root/packages/*.deb")
        assert not set(before) & set(sh(f"systemctl show --value -p MainPID {' '.join(UNITS)}").split())
        assert wait_until(lambda: sandbox.sh("cat /dev/shm/note"), "the services to meet again") == "kept\n"
        # The gateway refuses it, and says why.
        assert "denied by the default action" in sandbox.sh("curl -s http://198.51.100.9/")
        sandbox.delete()

        sh(f"dpkg --remove {' '.join(UNITS)}")
        assert sh("pgrep -c 'berth-|nats-server|qemu' || true") == "0\n"


@pytest.fixture(scope="module")
def pods():
    rendered = yaml.safe_load_all(output("kubectl", "kustomize", ROOT / "deploy/kubernetes"))
    workloads = [item for item in rendered if item["kind"] in ("Deployment", "DaemonSet")]
    return {item["metadata"]["name"]: item["spec"]["template"]["spec"] for item in workloads}


def as_kubelet_would(pod, spec, node):
    """podman's arguments for one container of a pod. `node` stands for the machine's root, and holds the secrets."""
    security = spec["securityContext"]
    capabilities = security.get("capabilities", {})
    args = [f"--env={variable['name']}={variable['value']}" for variable in spec.get("env", [])]
    args += [f"--cap-{verb}={name}" for verb in ("drop", "add") for name in capabilities.get(verb, [])]
    args += ["--privileged"] * security.get("privileged", False) + ["--pid=host"] * pod.get("hostPID", False)
    args += ["--read-only", "--read-only-tmpfs=false"] * security.get("readOnlyRootFilesystem", False)
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in spec["volumeMounts"]:
        volume = volumes[mount["name"]]
        if "hostPath" in volume:
            path = volume["hostPath"]["path"]
            source = Path(path) if path.startswith(("/dev", "/sys")) else node / path[1:]
        elif "secret" in volume:
            source = node / volume["secret"]["secretName"]
        else:
            (source := node / secrets.token_hex(4)).mkdir()
            source.chmod(0o777)
        source.mkdir(parents=True, exist_ok=True)
        mode = "ro" if mount.get("readOnly") else "rw"
        args.append(f"--volume={source}:{mount['mountPath']}:{mode},{PROPAGATIONS[mount.get('mountPropagation')]}")
    return [*args, "berth", *spec["command"]]


@pytest.fixture
def node():
    directory = Path(output("mktemp", "-d", "/var/tmp/berth-node-XXXXXX").strip())
    directory.chmod(0o755)
    output("mount", "--bind", "--make-shared", directory, directory)
    yield directory
    output("umount", "--lazy", directory)
    shutil.rmtree(directory)


def test_the_manifests_containers_run_a_sandbox_that_outlives_the_workers(pytestconfig, pods, cgroup, node):
    def berth(*args, **options):
        return output(Path(pytestconfig.option.bin_dir) / "berth", *args, **options)

    def join(machine, roles, directory):
        invitation = berth("pool", "invite", machine, *(f"--role={role}" for role in roles), "--pool", node / "pool")
        berth("host", "join", "--stage", directory, input=invitation)

    def run(name):
        return container(*as_kubelet_would(*containers[name], node))

    containers = {spec["name"]: (pod, spec) for pod in pods.values() for spec in pod["containers"]}
    berth("pool", "init", "--pool", node / "pool")
    (node / "pool/hosts.ini").write_text(EMULATION.format(cgroup=cgroup))
    join("node", ["bus", "host"], node / "etc/berth")
    for role in ("api", "scheduler", "broker"):
        join(role, [role], node / f"berth-{role}")

    with contextlib.ExitStack() as running:
        for name in containers.keys() - {"worker"}:
            running.enter_context(run(name))
        with run("worker"):
            for _, spec in containers.values():
                if probe := spec.get("readinessProbe", {}).get("httpGet"):
                    url = f"http://127.0.0.1:{probe['port']}{probe['path']}"
                    wait_until(lambda url=url: output("curl", "-sf", url), url, timeout=300)
            key = berth("api-key", "default", "--pool", node / "pool").strip()
            sandbox = Api("http://127.0.0.1:8080", key).create()
            sandbox.sh("echo kept > /dev/shm/note")
        with run("worker"), sandbox:
            assert wait_until(lambda: sandbox.sh("cat /dev/shm/note"), "the new worker") == "kept\n"
            assert "denied by the default action" in sandbox.sh("curl -s http://198.51.100.9/")


def test_make_install_works_once_the_clone_is_gone(make_stack, tmp_path):
    output("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    stack = make_stack({"BERTH_WORKER_WARM_POOL": "0"}, up=False)
    stack.scratch.chmod(0o755)
    output("make", f"-j{os.cpu_count()}", "-C", tmp_path / "clone", "install", f"PREFIX={stack.scratch}", "CFLAGS=-O1")
    shutil.rmtree(tmp_path / "clone")
    stack.bin_dir = stack.scratch / "bin"
    stack.berth = stack.bin_dir / "berth"
    stack.up()
    assert "Linux" in stack.cli("run", "--", "uname", "-a", check=True).stdout
