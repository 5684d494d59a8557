"""Templates from OCI images, in registries and in archives."""

import contextlib
import json
import lzma
import socket
import subprocess

import pytest
from harness.images import (
    BUSYBOX,
    LOGIN,
    PASSWORD,
    USER,
    Entry,
    Image,
    Registry,
    busybox_root,
    directory,
    hard_link,
    symlink,
    tar_of,
)
from harness.internet import HOST_ADDRESS
from support.api import assert_refused
from support.template import assert_holds_no_more, build, holdings, names, templates_removed, upload

SIGNED_IN = {"username": USER, "password": PASSWORD}


@pytest.fixture(scope="module")
def registry(internet, tmp_path_factory):
    with contextlib.closing(Registry(internet, "registry.test", tmp_path_factory.mktemp("registry"))) as registry:
        yield registry


@pytest.fixture
def api(net_stack):
    with templates_removed(net_stack):
        yield net_stack.api


def zstd(content):
    return subprocess.run(["zstd", "--stdout"], input=content, capture_output=True, check=True).stdout


@pytest.mark.long
def test_an_image_like_alpine_is_pulled_with_a_login_and_boots(net_stack, api, registry):
    lower = busybox_root() | {
        "gone": "x",
        "opaque/old": "x",
        "was-dir/file": "x",
        "kept/file": "lower",
        "lib": directory(),
    }
    upper = {
        ".wh.gone": "",
        "opaque/sub/new": "new",
        "opaque/.wh..wh..opq": "",
        "was-dir": "now a file",
        "escape": symlink("/"),
        "escape/kept/through": "stays inside",
        "srv": directory(0o750, uid=4242),
        "srv/naïve": Entry(b"bytes", mode=0o4750, uid=4242),
        "srv/twin": hard_link("srv/naïve"),
    }
    config = {"Env": ["PATH=/bin", "WORD=a b=c"], "WorkingDir": "/srv", "User": "4242", "Cmd": ["false"]}
    image = Image(lower, zstd(tar_of(upper)), **config)
    name = registry.push("acme/tiny", Image({"arm": "x"}, architecture="arm64"), image, tag="v1")

    done = net_stack.cli(
        "template", "build", "tiny", "--image", name, "--login", USER, input=PASSWORD + "\n", check=True
    )
    assert done.stdout == "tiny\n"
    assert "Unpacking layer 2 of 2" in done.stderr

    with api.create(template="tiny") as sandbox:
        assert (sandbox.get()["template"], sandbox.get()["snapshot_id"]) == ("tiny", None)
        assert sandbox.sh('echo "$(id -u) $PWD $WORD"; cat twin') == "4242 /srv a b=c\nbytes"
        assert sandbox.sh("stat -c '%a %u %h' . naïve") == "750 4242 2\n4750 4242 2\n"
        assert sandbox.sh("find /opaque /kept -type f | sort") == "/kept/file\n/kept/through\n/opaque/sub/new\n"
        assert sandbox.sh("cat /was-dir") == "now a file"
        listing = set(sandbox.sh("ls -A / /usr").split())
        assert not listing & {"gone", "arm", "boot", "var", "share", ".berth-image"}
        assert sandbox.sh("ls /lib/modules").startswith("6.")

    (built,) = api.pages("/v1/templates/tiny/builds")
    assert PASSWORD not in json.dumps(api.pages(f"/v1/sandboxes/{built['sandbox_id']}/audit"))
    stored = [path.read_bytes() for path in net_stack.footprint.run_dir.glob("state/*/*.db*")]
    assert stored
    assert not any(PASSWORD.encode() in content for content in stored)


def assert_fails_cleanly(stack, cause, **fields):
    volumes, sandboxes, _ = holdings(stack)
    failed = build(stack.api, "doomed", check=False, **fields)
    assert failed["failed_step"] == "base"
    assert "FROM " in failed["failure"]
    assert cause in failed["failure"]
    assert "doomed" not in names(stack.api)
    assert_holds_no_more(stack, (volumes, sandboxes, holdings(stack)[2]))
    return failed


def test_an_unknown_image_is_named(net_stack, api, registry):
    cause = "registry.test/absent: the registry has no such image"
    assert_fails_cleanly(net_stack, cause, from_image="registry.test/absent", registry=SIGNED_IN)
    assert_refused(
        api.post("/v1/templates/doomed/builds", {"from_image": "registry.test/UPPER"}), 400, "invalid_request"
    )


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ({"a/../../escaped": "x"}, 'layer 2: the entry "a/../../escaped" has ".." in its name'),
        (
            {"a/up": symlink("../../etc"), "a/up/x": "x"},
            'the entry "a/up" is a link to "../../etc", which lies outside',
        ),
        pytest.param(
            {"a": hard_link("../etc/shadow")}, '"a" is a hard link to "../etc/shadow"', marks=pytest.mark.slow
        ),
        pytest.param({"a/.wh...": ""}, 'the whiteout "a/.wh..." names no file', marks=pytest.mark.slow),
        pytest.param(tar_of({"a": bytes(9999)})[:5000], "layer 2: it is not a whole tar", marks=pytest.mark.slow),
    ],
    ids=["name", "link", "hard link", "whiteout", "cut"],
)
def test_a_layer_that_leads_outside_or_is_broken_is_refused(net_stack, api, layer, cause):
    archive = upload(api, "doomed", Image({"fine": "x"}, layer).oci_archive())
    assert_fails_cleanly(net_stack, cause, from_archive=archive)


@pytest.mark.slow
def test_a_wrong_login_and_another_architecture_are_named(net_stack, api, registry):
    name = registry.push("foreign", Image({"a": "x"}, architecture="arm64"))
    assert_fails_cleanly(net_stack, "refused the login", from_image=name, registry=SIGNED_IN | {"password": "guess"})
    assert_fails_cleanly(net_stack, "it is for linux/arm64", from_image=name, registry=SIGNED_IN)


@pytest.mark.slow
def test_tokens_and_redirects_are_followed_and_digests_are_checked(net_stack, api, internet):
    """As large registries do it. The layer is swapped at the very end, so all else has worked by then."""
    hub, image = internet.site("hub.test"), Image({"a": "right"})
    store = internet.site("store.hub.test")
    blobs = image.blobs | {image.layers[0]["digest"]: tar_of({"a": "wrong"})}

    def demand_of(host):
        return f'Bearer realm="http://{host}/token",service="the hub"'

    def serve(handler):
        if handler.headers["Authorization"] != "Bearer ticket":
            handler.reply(status=401, headers={"WWW-Authenticate": demand_of("hub.test")})
        elif "/manifests/" in handler.path:
            handler.reply(image.blobs[image.manifest["digest"]])
        else:
            handler.reply(status=307, headers={"Location": f"http://store.hub.test/{handler.path.rpartition('/')[2]}"})

    hub.routes |= {"/v2/": serve, "/token": lambda handler: handler.reply('{"token": "ticket"}')}
    store.routes[""] = lambda handler: handler.reply(blobs[handler.path[1:]])
    cause = f"layer 1: what the registry sent does not have the digest {image.layers[0]['digest']}"
    assert_fails_cleanly(net_stack, cause, from_image="http://hub.test/team/app", registry=SIGNED_IN)

    (asked,) = (request for request in hub.requests if request.path.startswith("/token"))
    assert asked.headers["Authorization"] == LOGIN
    assert asked.path.lower() == "/token?scope=repository%3ateam%2fapp%3apull&service=the+hub"
    assert [request.headers["Authorization"] for request in store.requests] == [None, None]

    store.routes[""] = lambda handler: handler.reply(
        status=401, headers={"WWW-Authenticate": demand_of("store.hub.test")}
    )
    assert_fails_cleanly(net_stack, "refused the login", from_image="http://hub.test/team/app", registry=SIGNED_IN)
    assert [request.headers["Authorization"] for request in store.requests] == [None, None, None]


@pytest.mark.slow
def test_a_registry_on_the_host_is_out_of_reach(net_stack, api, internet):
    """The address is the run's own. The test above is its twin, with a registry that is public."""
    internet.records["inward.test"] = [HOST_ADDRESS]
    with socket.create_server((HOST_ADDRESS, 0)) as own:
        own.setblocking(False)
        image = f"http://inward.test:{own.getsockname()[1]}/app"
        log = assert_fails_cleanly(net_stack, "inward.test", from_image=image)["log"]
        assert any(line.startswith("The gateway refused inward.test") and "own address" in line for line in log), log
        with pytest.raises(BlockingIOError):
            own.accept()


@pytest.mark.slow
def test_an_image_with_no_shell_boots_from_an_archive_and_serves(net_stack, api, tmp_path):
    program = Entry(BUSYBOX.read_bytes(), mode=0o755)
    image = Image({"app/httpd": program, "app/wget": hard_link("app/httpd")}, Entrypoint=["/app/httpd", "-f"])
    (tmp_path / "image.tar.xz").write_bytes(lzma.compress(image.docker_archive(), preset=0))
    (tmp_path / "site.tar").write_bytes(tar_of({"www/index.html": "served"}))
    (tmp_path / "Dockerfile").write_text('FROM unused\nADD site.tar /\nCMD ["-p", "8080", "-h", "/www"]\n')
    options = ("--archive", tmp_path / "image.tar.xz", "--ready-port", 8080)
    net_stack.cli("template", "build", "bare", tmp_path, *options, check=True)

    with api.create(template="bare") as sandbox:
        assert sandbox.exec(["/app/wget", "-qO-", "http://127.0.0.1:8080/"]).stdout == b"served"
        assert sandbox.exec(["sh"]).exit_code == 127
    refused = api.post("/v1/sandboxes", {"template": "bare", "resources": {"memory_mib": 256}})
    assert_refused(refused, 400, "invalid_request")
    assert "its size is fixed" in refused.text
