"""Templates from Dockerfiles: steps, the cache, tags, logs and failures."""

import json

import pytest
from harness import wait_until
from harness.images import tar_of
from support.api import add_tenant, assert_refused, fresh_key
from support.template import build, holdings, names, templates_removed, upload

DOCKERFILE = """\
ARG ORIGIN=base
FROM $ORIGIN
ARG GREETING=unset
ENV APP=/srv/app PATH="/srv/app/bin:$PATH" TEXT='$kept "as is"'
WORKDIR $APP
COPY --chmod=755 tools/*.sh bin/
RUN curl -fsS http://mirror.test/ >fetched; ! curl -fsS http://other.test/ && \\
    # A comment within it.
    echo "$GREETING $(id -un) $(cat /proc/sys/kernel/random/uuid)" | tee first
COPY --chown=user src ./src
USER user
CMD echo $$ >/tmp/pid; exec sleep infinity
HEALTHCHECK --interval=1s CMD test -s /tmp/pid
"""
CONTEXT = {
    "Dockerfile": DOCKERFILE,
    ".dockerignore": "**/*.log\n!src/kept.log\n",
    "tools/greet.sh": "#!/bin/sh\necho hello\n",
    "tools/notes.txt": "",
    "src/main.txt": "one",
    "src/kept.log": "",
    "src/deep/dropped.log": "",
}


@pytest.fixture(scope="module")
def api(net_stack):
    with templates_removed(net_stack):
        yield net_stack.api


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    top = tmp_path_factory.mktemp("context")
    for name, text in CONTEXT.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return top


@pytest.fixture(scope="module")
def build_app(net_stack, api, internet, context):
    internet.site("mirror.test", "other.test")

    def run(name="app", *more):
        options = ("--allow", "mirror.test", "--build-arg", 'GREETING=it\'s "$5"', "--json", *more)
        done = net_stack.cli("template", "build", name, context, *options, check=True)
        return json.loads(done.stdout) | {"log": done.stderr.splitlines()}

    return run


@pytest.fixture(scope="module")
def app(build_app):
    return build_app()


@pytest.mark.nested
def test_a_sandbox_has_what_the_dockerfile_made(api, app):
    assert "==> line 6, COPY --chmod=755 tools/*.sh bin/" in app["log"]
    assert any(line.startswith('it\'s "$5" root ') for line in app["log"])
    with api.create(template="app", env={"APP": "overridden"}) as sandbox:
        assert sandbox.get()["template_digest"] == app["digest"]
        shown = sandbox.sh('echo "$(id -un) $PWD $APP $TEXT ${GREETING-no arg}"; greet.sh; cat fetched')
        assert shown == 'user /srv/app overridden $kept "as is" no arg\nhello\nhello from mirror.test'
        files = sandbox.sh("find bin src -type f -printf '%p %u\\n' | sort")
        assert files == "bin/greet.sh root\nsrc/kept.log user\nsrc/main.txt user\n"
        assert sandbox.sh("cat /proc/$(cat /tmp/pid)/comm") == "sleep\n"
        assert "APP=overridden\0" in sandbox.sh("cat /run/sandbox.env")
        assert sandbox.exec(["curl", "-fsS", "http://mirror.test/"]).exit_code != 0
    assert api.pages("/v1/snapshots") == []


def test_an_unchanged_template_is_rebuilt_with_no_sandbox(context, app, build_app):
    (context / "src/main.txt").touch()
    (context / "tools/notes.txt").write_text("no step copies this")
    again = build_app()
    assert (again["digest"], again["sandbox_id"]) == (app["digest"], None)
    assert again["log"].count("(cached)") == 5


@pytest.mark.slow
def test_only_the_steps_after_a_change_run_again(api, context, app, build_app):
    (context / "src/main.txt").write_text("two")
    try:
        changed = build_app("app:next")
    finally:
        (context / "src/main.txt").write_text("one")
    assert changed["log"].count("(cached)") == 3
    with api.create(template="app:next") as new, api.create(template=f"app@{app['digest'][:19]}") as old:
        assert (old.sh("cat src/main.txt"), new.sh("cat src/main.txt")) == ("one", "two")
        assert old.sh("cat first") == new.sh("cat first")
    api.delete("/v1/templates/app/tags/next", expect=204)


def test_tags_are_given_listed_and_removed(net_stack, api, app):
    assert net_stack.cli("template", "tag", "app", "stable", check=True).stdout == "app:stable\n"
    assert net_stack.cli("template", "ls", "-q", check=True).stdout == "app:latest\napp:stable\nbase:latest\n"
    assert app["digest"][7:19] in net_stack.cli("template", "ls", check=True).stdout
    pinned = api.put("/v1/templates/app/tags/pinned", {"source": "stable"}, expect=200).json
    assert {variant["content_hash"] for variant in pinned["variants"]} == {app["digest"]}
    api.delete("/v1/templates/app/tags/pinned", expect=204)
    net_stack.cli("template", "rm", "app:stable", check=True)
    assert len(api.get("/v1/templates/app", expect=200).json["variants"]) == 1
    assert_refused(api.post("/v1/sandboxes", {"template": "app:stable"}), 404, "not_found")
    assert_refused(api.put("/v1/templates/app/tags/x", {"source": "stable"}), 404, "not_found")
    assert_refused(api.delete("/v1/templates/base"), 400, "invalid_request")


def test_a_template_is_its_tenants_alone(net_stack, api, app):
    stranger = add_tenant(net_stack)
    key = upload(api, "app", b"private")
    assert names(stranger, all="true") == ["base"]
    for path in ("", f"/builds/{app['id']}", f"/builds/{app['id']}/log", f"/uploads/{key}"):
        api.get(f"/v1/templates/app{path}", expect=200)
        assert_refused(stranger.get(f"/v1/templates/app{path}"), 404, "not_found")
    assert_refused(stranger.delete("/v1/templates/app"), 404, "not_found")
    assert stranger.operate("POST", "/v1/sandboxes", {"template": "app"}, check=False)["state"] == "failed"
    for sandbox in stranger.sandboxes():
        sandbox.delete()
    assert "there is no template 'app'" in build(stranger, "copy", from_template="app", check=False)["failure"]
    stranger.delete("/v1/templates/copy", expect=204)


@pytest.mark.parametrize(
    ("dockerfile", "cause"),
    [
        ("FROM base\n\nFROB x", "Dockerfile line 3: there is no instruction FROB"),
        ("RUN true", "Dockerfile line 1: RUN comes before FROM"),
        ("FROM base\nRUN <<END\ntrue", "Dockerfile line 2: no line ends the here-document END"),
        ("FROM base\nCOPY ../secret /", 'line 2, COPY ../secret /: the source "../secret" is not inside the context'),
        ("FROM base\nCOPY outside /", "line 2, COPY outside /: outside: it is a link to outside the context"),
    ],
)
def test_a_broken_dockerfile_is_refused_by_its_line(net_stack, api, tmp_path, dockerfile, cause):
    (tmp_path / "Dockerfile").write_text(dockerfile)
    (tmp_path / "outside").symlink_to(tmp_path.parent)
    done = net_stack.cli("template", "build", "broken", tmp_path)
    assert (done.returncode, done.stderr) == (1, f"berth: {cause}\n")
    assert_refused(api.post("/v1/templates/broken/builds", {"dockerfile": dockerfile}), 400, "invalid_request")
    assert "broken" not in names(api, all="true")


def test_a_failing_step_is_named_and_leaves_nothing(net_stack, api):
    before = holdings(net_stack)
    path, headers = "/v1/templates/failing/builds", fresh_key()
    body = {"dockerfile": "FROM base\nRUN printf 'a\\033[2Jb\\n'; sleep 0.1; echo the cause >&2; exit 3\nRUN true"}
    started = api.post(path, body, headers=headers, expect=202).json
    assert api.post(path, body, headers=headers, expect=202).json["id"] == started["id"]

    *entries, ended = api.events(f"{path}/{started['id']}/log")
    failed = ended.data
    assert (failed["state"], failed["failed_step"]) == ("failed", "2")
    assert failed["failure"].startswith("line 2, RUN printf")
    assert failed["failure"].endswith(": exit code 3: the cause")
    assert [entry.data["text"] for entry in entries[2:]] == ["a\\x1b[2Jb", "the cause", failed["failure"]]
    resumed = api.events(f"{path}/{started['id']}/log", last_event_id=entries[2].id)
    assert [event.id for event in resumed] == [entries[3].id, entries[4].id, None]

    assert api.pages(path) == [failed]
    assert "failing" in set(names(api, all="true")) - set(names(api))
    wait_until(lambda: holdings(net_stack) == before, "the build's sandbox to go")


@pytest.mark.slow
def test_the_good_steps_of_a_failed_build_are_cached_until_the_template_goes(net_stack, api):
    with templates_removed(net_stack):
        dockerfile = "FROM base\nRUN touch /good\nRUN false"
        logs = [build(api, "retried", dockerfile=dockerfile, check=False)["log"] for _ in range(2)]
        assert [log.count("(cached)") for log in logs] == [0, 1]


@pytest.mark.slow
def test_a_start_command_that_fails_or_is_never_ready_fails_the_build(api):
    failed = build(api, "unready", check=False, from_template="base", start_command="echo oops; exit 9", ready_port=1)
    assert (failed["failed_step"], failed["failure"]) == ("finalize", "the start command: exit code 9: oops")
    fields = {"from_template": "base", "ready_command": "echo not yet; false", "ready_timeout": "1s"}
    assert (
        build(api, "unready", check=False, **fields)["failure"] == "it was not ready within 1 s: exit code 1: not yet"
    )


@pytest.mark.slow
def test_a_template_builds_on_another_and_outlives_it_at_any_size(api):
    key = upload(api, "parent", tar_of({"a/one": "1", "b": "2"}))
    dockerfile = "FROM base\nENV N=1\nCOPY a b /data/\n"
    assert 'has no "c"' in build(api, "parent", check=False, dockerfile="FROM base\nCOPY c /", context=key)["failure"]
    build(api, "parent", dockerfile=dockerfile, context=key)
    build(api, "child", dockerfile="FROM template:parent\nENV N=${N}2\nCOPY <<EOF /data/c\n$N\nEOF\n")
    api.delete("/v1/templates/parent", expect=204)
    with api.create(template="child", resources={"memory_mib": 256}) as sandbox:
        assert sandbox.get()["resources"]["memory_mib"] == 256
        assert sandbox.sh("cat /data/one /data/b /data/c; echo $N") == "1212\n12\n"


def start_slow_build(api, name, script):
    """Returns the path of a build whose last step has begun."""
    body = {"dockerfile": f"FROM base\nRUN touch /{name}\nRUN echo begun; {script}"}
    path = f"/v1/templates/{name}/builds/" + api.post(f"/v1/templates/{name}/builds", body, expect=202).json["id"]
    with api.events(f"{path}/log") as log:
        assert any(event.data.get("text") == "begun" for event in log)
    return path


@pytest.mark.slow
def test_deleting_a_template_stops_its_build(net_stack, api):
    with templates_removed(net_stack):
        start_slow_build(api, "endless", "sleep infinity")


@pytest.mark.slow
def test_a_build_outlasts_its_api_and_its_worker(net_stack, api):
    path = start_slow_build(api, "sturdy", "until [ -e /tmp/go ]; do sleep 0.2; done")
    first = api.get(path, expect=200).json["sandbox_id"]
    net_stack.kill("berth-api")
    net_stack.wait_ready()
    with api.events(f"{path}/log") as log:
        assert any(event.data.get("text") == "(cached)" for event in log)
        assert any(event.data.get("text") == "begun" for event in log)
    assert api.get(f"/v1/sandboxes/{first}").status == 404

    net_stack.kill("berth-vmm-worker")
    net_stack.wait_ready()
    api.post(f"/v1/sandboxes/{api.get(path).json['sandbox_id']}/exec", {"command": ["touch", "/tmp/go"]}, expect=200)
    assert api.get(f"{path}?wait=true", expect=200).json["state"] == "ready"
