"""The git helpers of E2B's Python SDK, which are commands, against a repository in the sandbox."""

import contextlib

import e2b
import pytest
from harness.e2b_clients import pointed_at
from support.e2b import Sdk


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_every_git_helper(stack, is_async):
    with pointed_at(stack), contextlib.closing(Sdk(is_async)) as sdk, sdk.sandbox(timeout=3600) as box:
        git = box.git
        git.configure_user("A Tester", "tester@example.test")
        git.set_config("pull.ff", "only")
        assert git.get_config("user.name") == "A Tester"
        git.init("origin", bare=True, initial_branch="main")
        git.clone("/home/user/origin", "work")
        git.remote_add("work", "second", "/home/user/origin")
        assert git.remote_get("work", "second") == "/home/user/origin"

        box.files.write("work/file", "one")
        git.add("work")
        git.commit("work", "first")
        git.push("work", "origin", "main")
        git.pull("work")

        git.create_branch("work", "side")
        assert git.branches("work").current_branch == "side"
        git.checkout_branch("work", "main")
        with pytest.raises(e2b.CommandExitException, match="main"):
            git.delete_branch("work", "main")

        box.files.write("work/file", "two")
        assert [file.name for file in git.status("work").file_status] == ["file"]
        git.restore("work", ["file"])
        assert box.files.read("work/file") == "one"
        box.files.remove("work/file")
        git.reset("work", "hard")
        assert box.files.exists("work/file")

        git.dangerously_authenticate("name", "word", host="git.test")
        assert box.files.read(".git-credentials") == "https://name:word@git.test\n"
        assert {name for name in sdk.never_called() if name.startswith("Git.")} == set()
