"""Each starting point and each step of the template builder in E2B's SDK."""

import contextlib
import json
import re
from pathlib import Path

import e2b
import pytest
from e2b.template.main import TemplateBuilder
from harness import ROOT
from harness.e2b_clients import pointed_at
from harness.images import PASSWORD, SERVICE_ACCOUNT, USER, Image, Registry, busybox_root
from support.package import run, serve_deb, serve_git, serve_wheel
from support.template import templates_removed

HERE = Path(__file__).parent
# Where a name without a registry leads. The run's own DNS answers for it.
HUB = re.search(r'define HUB_HOST "(.*)"', (ROOT / "lib/image_name.c").read_text())[1]


@pytest.fixture(scope="module", autouse=True)
def pointed(net_stack):
    with pointed_at(net_stack), templates_removed(net_stack):
        yield


def output_of(template, script):
    with e2b.Sandbox.create(template) as sandbox:
        return sandbox.commands.run(script, timeout=0).stdout


@pytest.fixture(scope="module")
def hub(internet, tmp_path_factory):
    with contextlib.closing(Registry(internet, HUB, tmp_path_factory.mktemp("hub"), is_public=True)) as registry:
        yield registry


@pytest.mark.long
def test_a_well_known_image_comes_from_the_hub_and_needs_no_bash_and_no_user(hub):
    hub.push("library/alpine", Image(busybox_root()), tag="3")
    template = e2b.Template().from_alpine_image("3").set_start_cmd("httpd -f -p 80", e2b.wait_for_port(80))
    e2b.Template.build(template, "tiny", memory_mb=256)
    with e2b.Sandbox.create("tiny") as sandbox:
        sandbox.files.write("page", "served")
        assert sandbox.commands.run("id -un; wget -qO- http://127.0.0.1/page").stdout == "user\nserved"
        assert sandbox.get_info().memory_mb == 256


@pytest.mark.slow
def test_each_other_well_known_image_is_looked_for_in_the_hub(hub):
    for repository, absent in {
        "library/debian": e2b.Template().from_debian_image("0"),
        "library/ubuntu": e2b.Template().from_ubuntu_image("0"),
        "library/fedora": e2b.Template().from_fedora_image("0"),
        "library/archlinux": e2b.Template().from_arch_image("0"),
        "library/python": e2b.Template().from_python_image("0"),
        "library/node": e2b.Template().from_node_image("0"),
        "oven/bun": e2b.Template().from_bun_image("0"),
    }.items():
        with pytest.raises(e2b.BuildException, match=f"{repository.removeprefix('library/')}:0"):
            e2b.Template.build(absent, "absent", memory_mb=256)
        assert f"/v2/{repository}/manifests/0" in hub.log.read_text()


@pytest.mark.long
def test_a_private_image_needs_its_login(internet, tmp_path):
    with contextlib.closing(Registry(internet, "private.test", tmp_path)) as registry:
        name = registry.push("tiny", Image(busybox_root(), {"mark": "private"}))
        with pytest.raises(e2b.BuildException, match="login"):
            e2b.Template.build(e2b.Template().from_image(name, USER, "guess"), "private", memory_mb=256)
        e2b.Template.build(e2b.Template().from_gcp_registry(name, json.loads(SERVICE_ACCOUNT)), "gcp", memory_mb=256)
    assert output_of("gcp", "cat /mark") == "private"


@pytest.mark.slow
def test_a_private_image_is_pulled_with_a_password(internet, tmp_path):
    with contextlib.closing(Registry(internet, "password.test", tmp_path)) as registry:
        name = registry.push("tiny", Image(busybox_root(), {"mark": "let in"}))
        e2b.Template.build(e2b.Template().from_image(name, USER, PASSWORD), "private", memory_mb=256)
    assert output_of("private", "cat /mark") == "let in"


@pytest.mark.long
def test_steps_that_arrange_files(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    dockerfile = e2b.Template.to_dockerfile(e2b.Template().from_base_image().copy("old.txt", "/home/user/"))
    first = e2b.Template(file_context_path=tmp_path).from_dockerfile(dockerfile)
    assert json.loads(e2b.Template.to_json(first))["fromImage"] == "e2bdev/base"
    e2b.Template.build(first, "first")
    second = e2b.Template().from_template("first").skip_cache().make_dir("dir", mode=0o700).rename("old.txt", "dir/new")
    second.make_symlink("dir/new", "link").remove(".profile").set_workdir("dir")
    e2b.Template.build(second.set_ready_cmd("true"), "second")
    assert output_of("second", "cat ../link; stat -c %a .; ls ../.profile || true") == "old700\n"


@pytest.mark.long
def test_steps_that_install(internet, tmp_path):
    # Plain HTTP, since an open policy intercepts nothing, and no guest knows the authority of the run's internet.
    site = internet.site("packages.test")
    run("git", "init", tmp_path / "project")
    identity = "-c", "user.name=test", "-c", "user.email=test@packages.test"
    run("git", "-C", tmp_path / "project", *identity, "commit", "--allow-empty", "-m", "cloned")
    serve_git(site, tmp_path, "token")
    serve_wheel(site, "wheeled")
    serve_deb(site, tmp_path)
    # `base` has neither npm nor bun, so a fake of each notes how it was called.
    (tmp_path / "fake").write_text('#!/bin/sh\necho "${0##*/} $* as $(id -un)" >>/home/user/calls\n')
    sources = "echo 'deb [trusted=yes] http://packages.test/apt ./' >/etc/apt/sources.list"

    template = (
        e2b.Template(file_context_path=tmp_path)
        .from_base_image()
        .copy("fake", "/usr/bin/npm", mode=0o755)
        .run_cmd(["ln -s npm /usr/bin/bun", "rm /etc/apt/sources.list.d/*", sources], user="root")
        .npm_install("left")
        .bun_install("right", g=True)
        .git_clone("http://agent:token@packages.test/git/project", "copy")
        .pip_install(
            ["--no-compile", "--trusted-host=packages.test", "--index-url=http://packages.test/simple", "wheeled"]
        )
        .apt_install("greeting")
    )
    e2b.Template.build(template, "installed")
    assert output_of("installed", "cat calls; git -C copy log --format=%s; python3 -m wheeled; cat /greeting") == (
        "npm install left as user\nbun install -g right as root\ncloned\nwheeled works\ninstalled"
    )


def test_what_is_not_supported_says_so():
    for template in (
        e2b.Template().from_aws_registry("aws.test/app", "id", "key", "region"),
        e2b.Template().from_template("mcp-gateway").add_mcp_server("fetch"),
        e2b.Template().from_template("devcontainer").beta_dev_container_prebuild(".").beta_set_dev_container_start("."),
    ):
        with pytest.raises(e2b.BuildException, match=r"not supported|no template '(mcp-gateway|devcontainer)'"):
            e2b.Template.build(template, "unsupported")


def test_some_test_calls_each_public_method():
    source = "".join((HERE / f"test_template_{name}.py").read_text() for name in ("builder", "e2b"))
    kinds = e2b.Template, e2b.AsyncTemplate, TemplateBuilder
    public = {name for kind in kinds for name in dir(kind) if not name.startswith("_")}
    assert {name for name in public if not re.search(rf"\.{name}\(", source)} == set()
