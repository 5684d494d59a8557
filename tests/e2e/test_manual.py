"""The README, the tutorial and the API's walk through do what they say."""

from pathlib import Path

import pytest
from harness import manual
from support.project import tree, write


@pytest.fixture
def berth(pytestconfig):
    return Path(pytestconfig.option.bin_dir, "berth")


def test_the_apis_walk_through_prints_its_comments(stack, tmp_path):
    printed, errors, promised = manual.run_blocks(stack, manual.blocks("docs/api.md"), tmp_path)
    assert promised
    assert (printed, errors) == (promised, "")


def test_the_tutorial_ends_with_equal_trees(stack, tmp_path):
    *steps, clean_up = manual.blocks("docs/tutorial.md")
    witness = 'berth cp "$third:greeter" ../third; berth cp "$base:greeter" ../base\n'
    printed, errors, promised = manual.run_blocks(stack, [*steps, witness, clean_up], tmp_path)
    assert (printed, errors) == (promised, "")

    host, third, base = (tree(tmp_path / name, without=["build"]) for name in ("greeter", "third", "base"))
    assert host == third
    assert len(host["icon.bin"][0]) == 2048 and host["greet"] == "greet.py"
    assert host["greet.py"][1] and not base["greet.py"][1]
    assert "TODO" in base and "TODO" not in host
    assert (list(tree(tmp_path / "greeter/build")), list(tree(tmp_path / "third/build"))) == (["log"], ["output"])


@pytest.mark.long
def test_the_readmes_commands_run(stack, tmp_path):
    write(tmp_path / "project", {"main.py": 'print("hello")\n'})
    printed, _, promised = manual.run_blocks(stack, manual.blocks("README.md"), tmp_path)
    rest = iter(printed)
    assert all(line in rest for line in promised), printed


@pytest.mark.parametrize("page", ["README.md", "docs/diff.md"])
def test_every_verb_flag_and_target_exists(berth, page):
    script = "".join(manual.blocks(page, "sh(?: norun)?"))
    assert any(words[:1] == ["berth"] for words in manual.commands(script))
    assert manual.faults(berth, script) == []


@pytest.mark.parametrize(
    ("line", "slip"),
    [
        ("sudo make install", ("install", "instal")),
        ('eval "$(berth env)"  # a comment', ("env", "environment")),
        ("berth run \\\n  --allow a.test -- ls --bogus", ("--allow", "--alow")),
        ("for each in $(berth fork -n 3 work); do berth exec -d $each ls; done", ("-d", "-Z")),
    ],
)
def test_a_slip_in_a_page_is_found(berth, line, slip):
    assert manual.faults(berth, line) == []
    assert len(manual.faults(berth, line.replace(*slip))) == 1
