"""Templates through E2B's SDKs and CLI, and its code interpreter."""

import base64
import contextlib
import json
from pathlib import Path
from urllib.parse import urlsplit

import e2b
import e2b_code_interpreter
import pytest
from harness import scaled, wait_until
from harness.e2b_clients import Node, missing_node, pointed_at
from support.e2b import Driven, Sdk, all_pages
from support.template import templates_removed

HERE = Path(__file__).parent
FILES = {"app/main.txt": "main", "app/sub/$id.txt": "sub", "app/skipped.md": "", "old.txt": "old"}


@pytest.fixture(scope="module", autouse=True)
def pointed(net_stack):
    with pointed_at(net_stack), templates_removed(net_stack):
        yield


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    top = tmp_path_factory.mktemp("context")
    for name, text in FILES.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return top


@pytest.fixture(params=["sync", "async"])
def sdk(request):
    with contextlib.closing(Sdk(request.param == "async")) as sdk:
        sdk.kind = e2b.AsyncTemplate if sdk.is_async else e2b.Template
        sdk.Template = Driven(sdk, sdk.kind)
        yield sdk


def pages_of(sdk, paginator):
    return all_pages(Driven(sdk, paginator))


def test_a_template_is_built_used_tagged_and_deleted(sdk, context):
    template = (
        sdk.kind(file_context_path=context)
        .from_base_image()
        .set_envs({"WORD": "it's", "PATH": "/opt/bin:$PATH"})
        .copy("app/**/*.txt", "work", mode=0o600)
        .copy_items([{"src": "app/sub/$id.txt", "dest": "/opt/copied", "user": "root"}])
        .run_cmd('[[ $WORD ]] && echo "$WORD $(id -un) $PWD" | tee said')
        .set_start_cmd("exec sleep infinity", e2b.wait_for_file("said"))
    )
    log = []
    built = sdk.Template.build(template, "made", tags=["default", "v1"], on_build_logs=log.append)
    # The other SDK has been here first, or comes next. Its twin keeps the steps in the cache.
    twin = sdk.Template.build_in_background(template, f"twin-{sdk.is_async}")
    assert {"it's user /home/user", "(cached)"} & {entry.message for entry in log}

    with sdk.sandbox("made:v1") as sandbox:
        assert sandbox.get_info().template_id == "made"
        shown = sandbox.commands.run("cat said /opt/copied; stat --printf ' %n %U %a' $(find work -type f | sort)")
        assert shown.stdout == "it's user /home/user\nsub work/main.txt user 600 work/sub/$id.txt user 600"

    wait_until(lambda: sdk.Template.get_build_status(twin).status == "ready", "the twin", timeout=120)
    assert [entry.message for entry in sdk.Template.get_build_status(twin).log_entries].count("(cached)") >= 3
    assert sdk.Template.get_build_status(twin, logs_offset=1000).log_entries == []

    assert sdk.Template.assign_tags("made:v1", ["a", "b"]).build_id == built.build_id
    sdk.Template.remove_tags("made", ["v1", "b"])
    assert {(tag.tag, tag.build_id) for tag in sdk.Template.get_tags("made")} == {
        ("default", built.build_id),
        ("a", built.build_id),
    }
    assert [sdk.Template.exists(name) for name in ("made", "made:a", "made:b", "base")] == [True, True, False, True]
    assert sdk.Template.get_info("made").default_build.build_id == built.build_id
    ((listed,),) = pages_of(sdk, sdk.Template.list_builds("made", statuses=["ready"], tags=["a"]))
    assert (listed.build_id, listed.memory_mb) == (built.build_id, 1024)
    assert pages_of(sdk, sdk.Template.list_builds("made", statuses=["error"])) == [[]]
    assert [page[0].names for page in pages_of(sdk, sdk.Template.list(limit=1))][:2] == [["made"], ["twin-False"]]

    assert (sdk.Template.delete("made"), sdk.Template.delete("made")) == (True, False)
    assert not sdk.Template.alias_exists("made")
    with pytest.raises(e2b.TemplateNotFoundException):
        sdk.Template.get_info("made")
    with pytest.raises(e2b.SandboxException, match="no template"):
        sdk.Sandbox.create("made")


def test_a_failing_step_raises_with_its_cause():
    template = e2b.Template().from_base_image().set_user("root").run_cmd("echo no luck; exit 7")
    with pytest.raises(e2b.BuildException, match="step 2, RUN echo no luck; exit 7: exit code 7: no luck"):
        e2b.Template.build(template, "failing")
    assert e2b.Template.get_info("failing").build_status == "error"
    assert not e2b.Template.exists("failing")


def test_an_upload_needs_its_signed_url(net_stack):
    def ask(method, path, body=None, key=None):
        with contextlib.closing(net_stack.api.connect()) as connection:
            connection.request(method, path, body, {"X-API-Key": key} if key else {})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null")

    assert ask("POST", "/v3/templates", '{"name": "signed"}', net_stack.key)[0] == 202
    path = f"/templates/signed/files/{'a' * 64}"
    link = ask("GET", path, key=net_stack.key)[1]
    query = urlsplit(link["url"]).query
    assert (link["present"], link["url"]) == (False, f"{net_stack.url}{path}?{query}")
    for wrong in (path, f"{path[:-1]}b?{query}", f"{path}?{query.replace('expires=', 'expires=9')}"):
        assert ask("PUT", wrong, b"x")[0] == 401
    assert ask("PUT", f"{path}?{query}", b"x")[0] == 200
    assert ask("GET", path, key=net_stack.key)[1]["present"]


def test_the_javascript_sdk_and_the_cli(net_stack, tmp_path):
    if reason := missing_node():
        pytest.skip(reason)
    node = Node(net_stack, tmp_path)
    assert "# fail 0" in node.run(HERE.parent / "e2b/js/template.test.js", "--test-reporter=tap").stdout
    (tmp_path / "Dockerfile").write_text("FROM e2bdev/base\nUSER user\nWORKDIR /\n")
    node.cli("template", "create", "by-cli", "--dockerfile", "Dockerfile", "--cpu-count", 1, "--memory-mb", 1024)
    assert "by-cli" in node.cli("template", "list").stdout
    node.cli("template", "delete", "by-cli", "--yes")
    assert not e2b.Template.exists("by-cli")


@pytest.fixture(scope="module")
def interpreter():
    """This is its first use, so it is built now."""
    with e2b_code_interpreter.Sandbox.create(envs={"GIVEN": "at create"}, request_timeout=scaled(300)) as sandbox:
        yield sandbox


def test_cells_keep_state_and_give_results_and_errors(interpreter):
    first = interpreter.run_code("import os, sys\nx = 20\nprint('out')\nprint('err', file=sys.stderr)\nx + 1")
    assert (first.text, "".join(first.logs.stdout), "".join(first.logs.stderr)) == ("21", "out\n", "err\n")
    failed = interpreter.run_code("x / 0")
    assert (failed.error.name, failed.error.value) == ("ZeroDivisionError", "division by zero")
    assert "x / 0" in failed.error.traceback
    assert failed.execution_count == first.execution_count + 1

    variables = "os.environ['GIVEN'], os.environ.get('ONCE')"
    assert interpreter.run_code(variables, envs={"ONCE": "1"}).text == "('at create', '1')"
    assert interpreter.run_code(variables).text == "('at create', None)"

    code = "from IPython.display import HTML, Image\ndisplay(Image(b'\\x89PNG\\r\\n\\x1a\\n'))\nHTML('<b>x</b>')"
    picture, page = interpreter.run_code(code).results
    assert (base64.b64decode(picture.png), picture.is_main_result) == (b"\x89PNG\r\n\x1a\n", False)
    assert (page.html, page.is_main_result) == ("<b>x</b>", True)

    with pytest.raises(e2b.TimeoutException):
        interpreter.run_code("while True: pass", timeout=1)
    assert interpreter.run_code("x").text == "20"


def test_code_runs_only_for_the_holder_of_the_token(net_stack, interpreter):
    headers = {"E2b-Sandbox-Id": interpreter.sandbox_id, "E2b-Sandbox-Port": "49999", "X-Berth-Owner": "1"}
    with contextlib.closing(net_stack.api.connect()) as connection:
        connection.request("POST", "/execute", '{"code": "1"}', headers)
        assert connection.getresponse().status == 401


def test_contexts_are_apart(interpreter):
    context = interpreter.create_code_context(cwd="/tmp")
    assert context in interpreter.list_code_contexts()
    interpreter.run_code("mine = 1")
    assert interpreter.run_code("import os\nos.getcwd(), 'mine' in dir()", context=context).text == "('/tmp', False)"
    interpreter.remove_code_context(context)
    with pytest.raises(e2b.NotFoundException):
        interpreter.run_code("1", context=context)
    with pytest.raises(e2b.SandboxException, match="not supported"):
        interpreter.run_code("1", language="r")
