"""berth mcp, through the official SDK's client and on the bare wire."""

import asyncio
import base64
import contextlib
import json
import re
import signal
import subprocess

import jsonschema
import pytest
from harness import ROOT, Sandbox, scaled, wait_until
from mcp import Client, MCPError, StdioServerParameters
from support.project import git, write

OUTPUT_MAX = 2000
NOTES_MAX = 400


def ids(text, prefix):
    return re.findall(rf"{prefix}_[0-9a-f-]{{36}}", text)


class Agent:
    def __init__(self, client):
        self.client = client
        self.called = set()

    async def answer(self, tool, arguments, is_error):
        result = await self.client.call_tool(tool, arguments, read_timeout_seconds=scaled(200))
        (content,) = result.content
        assert result.is_error == is_error, content.text
        assert len(content.text.encode()) <= OUTPUT_MAX + NOTES_MAX
        return content.text

    async def call(self, tool, **arguments):
        self.called.add(tool)
        return await self.answer(tool, arguments, False)

    async def refusal(self, tool, **arguments):
        return await self.answer(tool, arguments, True)

    async def create(self, **arguments):
        return ids(await self.call("create_sandbox", **arguments), "sbx")[0]

    async def sh(self, sandbox, command):
        text = await self.call("run_command", sandbox=sandbox, command=command)
        assert text.startswith("Exit code 0."), text
        return text.partition("--- stdout ---\n")[2]

    async def parts(self, tool, **arguments):
        """Each answer, less its note, for as long as the note gives an offset."""
        found = []
        while True:
            text = await self.call(tool, **arguments)
            cut = re.search(r"\n?\[Cut: [^\n]* Call again with offset (\d+)\.\]$", text)
            found.append(text[: cut.start()] if cut else text)
            if not cut:
                return found
            arguments["offset"] = int(cut[1])


def with_agent(stack, options, story, mode="auto"):
    async def main():
        args = ["mcp", "--max-output", str(OUTPUT_MAX), *map(str, options)]
        async with Client(
            StdioServerParameters(command=str(stack.berth), args=args, env=stack.env), mode=mode
        ) as client:
            return await story(Agent(client))

    return asyncio.run(main())


class Wire:
    def __init__(self, process):
        self.process = process

    def send(self, **message):
        self.send_line(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def send_line(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def start(self, request_id, tool, **arguments):
        self.send(id=request_id, method="tools/call", params={"name": tool, "arguments": arguments})

    def call(self, tool, **arguments):
        self.start(tool, tool, **arguments)
        reply = self.receive()
        assert reply["id"] == tool and not reply["result"]["isError"], reply
        return reply["result"]["content"][0]["text"]


@contextlib.contextmanager
def wire(stack, *options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([stack.berth, "mcp", *options], env=stack.env, **pipes) as process:
        yield Wire(process)


def wait_gone(api, *paths):
    wait_until(lambda: all(api.get(path).status == 404 for path in paths), "them to be deleted")


async def use_commands(agent, box):
    text = await agent.call("run_command", sandbox=box, command="pwd; cat; echo $'\\xff' >&2; exit 3", stdin="a\0é")
    assert text == "Exit code 3.\n--- stdout ---\n/home/user/app\na\\x00é\n--- stderr ---\n\\xff\n"

    whole = "".join(f"{number}€\n" for number in range(1, 901))
    text = await agent.call("run_command", sandbox=box, command="seq -f %g€ 900 | tee long")
    head, cut, process, offset, tail = re.fullmatch(
        r"Exit code 0\.\n--- stdout ---\n(.*)\n"
        r"\[Cut: (\d+) of .* process (\S+), stream stdout and offset (\d+)\.\]\n(.*)",
        text,
        re.DOTALL,
    ).groups()
    assert whole.endswith(tail) and len((head + tail).encode()) + int(cut) == len(whole.encode())
    rest = await agent.parts("read_output", sandbox=box, process=process, offset=int(offset))
    assert head + "".join(part.partition("--- stdout ---\n")[2] for part in rest) == whole
    assert "".join(await agent.parts("read_file", sandbox=box, path="long")) == whole

    (process,) = ids(await agent.call("run_command", sandbox=box, command="sleep infinity", background=True), "proc")
    assert (await agent.call("read_output", sandbox=box, process=process)).startswith("Still running.")
    await agent.call("kill_command", sandbox=box, process=process)
    assert (await agent.call("read_output", sandbox=box, process=process, wait=True)).startswith("Exit code 137.")


async def use_files(agent, box):
    data = bytes(range(256)) * 9
    await agent.call(
        "write_file", sandbox=box, path="d/bin", content=base64.b64encode(data).decode(), encoding="base64"
    )
    parts = await agent.parts("read_file", sandbox=box, path="~/app/d/bin", encoding="base64")
    assert len(parts) == 2 and b"".join(map(base64.b64decode, parts)) == data
    assert 'Encoding "base64"' in await agent.call("read_file", sandbox=box, path="d/bin")

    await agent.call("write_file", sandbox=box, path="d/run", content="#!/bin/sh\n", executable=True)
    await agent.call("write_file", sandbox=box, path="d/empty", content="")
    await agent.sh(box, "mkdir many; touch many/{100..199} many/$'a\\nb'")
    assert "file 755 10 /home/user/app/d/run\n" in await agent.call("list_files", sandbox=box, path="d")
    parts = await agent.parts("list_files", sandbox=box, path="many")
    names = [line.rpartition("/")[2] for part in parts for line in part.splitlines()]
    assert len(parts) > 1 and sorted(names) == [*map(str, range(100, 200)), "a\\x0ab"]


async def use_snapshots(agent, box):
    (before,) = ids(await agent.call("snapshot", sandbox=box, label="before"), "snap")
    assert re.fullmatch(rf"{before} of {box}, taken \S+: before\n", await agent.call("list_snapshots"))
    await agent.sh(box, "echo new > main.py")
    (child,) = ids(await agent.call("fork", sandbox=box), "sbx")
    assert f"forked from {box}" in await agent.call("list_sandboxes")
    changes = (await agent.call("diff", sandbox=child, snapshot=before)).splitlines()
    assert [line for line in changes if not line.startswith("M /etc/")] == ["M /home/user/app/main.py"]

    await agent.call("rollback", sandbox=box, snapshot=before)
    assert await agent.call("read_file", sandbox=box, path="main.py") == "old\n"
    assert await agent.call("read_file", sandbox=child, path="main.py") == "new\n"
    await agent.call("delete_snapshot", snapshot=before)
    await agent.call("delete_sandbox", sandbox=box)
    assert ids(await agent.call("list_snapshots"), "snap") == []
    assert f"{box} " not in await agent.call("list_sandboxes")
    return child


def test_the_sdk_lists_and_calls_every_tool(stack, api, tmp_path):
    app = write(tmp_path / "app", {"main.py": "old\n", ".gitignore": ".env\n", ".env": "", "out": tmp_path / "private"})
    write(tmp_path, {"private": "the host's"})

    async def story(agent):
        assert agent.client.protocol_version == "2026-07-28" and "~/app" in agent.client.instructions
        tools = (await agent.client.list_tools()).tools
        manual = (ROOT / "docs/mcp.md").read_text()
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert all(f"`{name}`" in manual for name in (tool.name, *tool.input_schema["properties"]))

        box = await agent.create()
        for path in (".env", "out", str(tmp_path / "private")):
            assert "no such file" in (await agent.refusal("read_file", sandbox=box, path=path)).lower()
        await use_commands(agent, box)
        await use_files(agent, box)
        child = await use_snapshots(agent, box)
        assert agent.called == {tool.name for tool in tools}
        git(app, "apply", input=stack.cli("diff", "--patch", child, text=False, check=True).stdout)
        return child

    child = with_agent(stack, ["--copy", app], story)
    assert (app / "main.py").read_text() == "new\n"
    wait_gone(api, f"/v1/sandboxes/{child}")


def test_a_bad_argument_is_named_with_what_would_do(stack):
    async def story(agent):
        assert agent.client.protocol_version == "2025-11-25"
        box = {"sandbox": await agent.create()}
        for tool, arguments, advice in (
            ("run_command", {"command": "true"}, '"sandbox" is missing. The sandbox\'s ID, from create_sandbox'),
            ("run_command", {"sandbox": "work", "command": "true"}, "list_sandboxes gives the IDs"),
            ("run_command", box | {"cmd": "true"}, 'no argument "cmd"; it takes sandbox, command, cwd'),
            ("run_command", box | {"command": ["ls"]}, '"command" must be a string'),
            ("run_command", box | {"command": "ls\0; more"}, "has no NUL"),
            ("run_command", box | {"command": "ls", "background": "yes"}, '"background" must be true or false'),
            ("run_command", box | {"command": "ls", "cwd": "absent"}, "absent"),
            *(("fork", box | {"count": n}, '"count" must be an integer from 1 to 100') for n in (0, 1.5, "2", 10**30)),
            ("fork", box | {"count": 2}, "may have 2; free one with delete_sandbox"),
            ("read_file", box | {"path": "a", "encoding": "hex"}, '"encoding" must be "text" or "base64"'),
            ("read_file", box | {"path": "/etc"}, "directory"),
            ("write_file", box | {"path": "a", "content": "?", "encoding": "base64"}, "must be standard base64"),
            ("list_files", box | {"offset": 999}, "past the end of the list"),
            ("read_output", box | {"process": "1"}, "an ID from run_command"),
            ("rollback", box | {"snapshot": "good"}, "list_snapshots gives the IDs"),
        ):
            assert advice in await agent.refusal(tool, **arguments)
        with pytest.raises(MCPError, match='no tool "exec"; the tools are create_sandbox, '):
            await agent.call("exec")
        text = await agent.call("run_command", **box, command="sleep infinity", timeout_seconds=1.0, cwd=None)
        assert text.startswith("Exit code 124. It timed out")

    with_agent(stack, ["--max-sandboxes", 2], story, mode="legacy")


@pytest.mark.long
def test_the_agent_cannot_widen_its_policy(net_stack, internet):
    site = internet.site("open.mcp.test")
    internet.site("shut.mcp.test")
    api = net_stack.api
    net_stack.cli("secret", "set", "mcp-key", input="unseen", check=True)
    probe = 'curl -sf -H "X-API-Key: $KEY" https://open.mcp.test; curl -sf http://shut.mcp.test; echo " $KEY"'

    async def story(agent):
        box = await agent.create()
        (own,) = ids(await agent.call("snapshot", sandbox=box), "snap")
        for each in (box, await agent.create(snapshot=own), *ids(await agent.call("fork", sandbox=box), "sbx")):
            site.requests.clear()
            printed = await agent.sh(each, probe)
            assert printed.startswith("hello from open.mcp.test ") and "unseen" not in printed
            assert [request.headers["X-API-Key"] for request in site.requests] == ["unseen"]

        # Not even a sandbox with the server's own label is the agent's.
        policy = {"egress": {"default_action": "deny", "allow": [{"domain": "shut.mcp.test"}]}}
        with api.create(network_policy=policy, metadata=Sandbox(api, box).get()["metadata"]) as wide:
            assert wide.sh("curl -sf http://shut.mcp.test") == "hello from shut.mcp.test"
            foreign = wide.snapshot(snapshot_type="disk")["id"]
            for tool in (await agent.client.list_tools()).tools:
                schema = tool.input_schema
                mine = dict.fromkeys(schema["required"], "x") | {"sandbox": box, "snapshot": own}
                mine = {name: value for name, value in mine.items() if name in schema["properties"]}
                assert "no argument" in await agent.refusal(tool.name, **mine, network_policy=policy)
                for name, theirs in (("sandbox", wide.id), ("snapshot", foreign), ("to", foreign)):
                    if name in schema["properties"]:
                        assert "you have no" in await agent.refusal(tool.name, **mine | {name: theirs})
            assert wide.id not in await agent.call("list_sandboxes")
            assert ids(await agent.call("list_snapshots"), "snap") == [own]
        return box, own, foreign

    box, own, foreign = with_agent(net_stack, ["--secret", "KEY=mcp-key@open.mcp.test"], story)
    wait_gone(api, f"/v1/sandboxes/{box}", f"/v1/snapshots/{own}")
    api.delete(f"/v1/snapshots/{foreign}", expect=204)
    net_stack.cli("secret", "rm", "mcp-key", check=True)


def test_a_long_command_leaves_room_for_a_ping_and_can_be_cancelled(stack, api):
    with wire(stack, "--keep") as server, Sandbox(api, ids(server.call("create_sandbox"), "sbx")[0]) as box:
        assert box.get()["idle_action"] != "delete"
        server.start(7, "run_command", sandbox=box.id, command="trap '' TERM; setsid sleep infinity & wait")
        wait_until(lambda: box.sh("pgrep -x sleep"), "the command to start")
        server.send(method="notifications/cancelled", params={"requestId": "7"})
        server.send(id=8, method="ping")
        assert server.receive() == {"jsonrpc": "2.0", "id": 8, "result": {}}
        assert server.call("run_command", sandbox=box.id, command="pgrep -x sleep").startswith("Exit code 0.")

        server.send(method="notifications/cancelled", params={"requestId": 7})
        wait_until(lambda: box.exec(["pgrep", "-x", "sleep"]).exit_code == 1, "the command to be killed")
        printed, errors = server.process.communicate(timeout=scaled(60))
        assert (printed, errors.decode(), box.state) == (b"", f"berth: kept the sandbox {box.id}\n", "running")


@pytest.mark.long
def test_a_signal_deletes_even_a_sandbox_that_is_being_made(stack, api):
    with wire(stack, "--label", "test=signal", "--memory", "384m") as server:
        server.start(1, "create_sandbox")
        (made,) = wait_until(lambda: api.pages("/v1/sandboxes", **{"metadata.test": "signal"}), "the create to begin")
        assert (made["idle_timeout"], made["idle_action"]) == ("86400s", "delete")
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(scaled(120)) == 0
    wait_gone(api, f"/v1/sandboxes/{made['id']}")


def test_a_bad_message_is_answered_and_the_server_goes_on(stack):
    future = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2999-01-01"}}
    with wire(stack) as server:
        for line, request_id, code in (
            (b"\xff{", None, -32700),
            (b"[]", None, -32600),
            (b'{"id": 1, "method": "ping"}', 1, -32600),
            (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', None, -32600),
            (b'{"jsonrpc": "2.0", "id": "a", "method": "resources/list"}\r', "a", -32601),
            (json.dumps({"jsonrpc": "2.0", "id": 2, "method": "tools/list", "params": future}).encode(), 2, -32022),
            (b" " * (16 * 1024 * 1024 + 1), None, -32600),
        ):
            server.send_line(line)
            reply = server.receive()
            assert (reply["id"], reply["error"]["code"]) == (request_id, code)

        server.send_line(b"")
        server.send(method="notifications/unknown")
        server.send(id=3, result={})
        for offered, agreed in (("2024-11-05", "2024-11-05"), ("1999", "2025-11-25")):
            server.send(id=4, method="initialize", params={"protocolVersion": offered})
            assert server.receive()["result"]["protocolVersion"] == agreed

    assert "needs a file" in stack.cli("mcp", "--policy", "-").stderr
    assert "No such file" in stack.cli("mcp", "--copy", "/nonexistent").stderr
