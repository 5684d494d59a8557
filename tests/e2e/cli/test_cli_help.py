"""What is made of the command table: help, the manual page and "did you mean". Nothing here needs a stack."""

import re
import subprocess

import pytest
from support.cli import FakeApi, page_of

# These show nothing of the API's.
WITHOUT_JSON = "up|down|env|api-key|snapshot cat|audit export|pool .*|host (join|rebuild)|completion|manual|mcp|console"


def answer(_, path):
    if "name=" in path or "label=" in path:
        return page_of()
    return page_of({"name": "builder", "label": "builder"}, {"name": "tester"})


@pytest.fixture(scope="module")
def fake(pytestconfig):
    with FakeApi(pytestconfig.option.bin_dir, answer) as fake:
        yield fake


@pytest.fixture(scope="module")
def helps(fake):
    overview = fake.cli("--help", check=True).stdout
    assert max(map(len, overview.splitlines())) <= 80
    verbs = re.findall(r"^  ([\w-]+(?: [\w-]+)?)  ", overview, re.MULTILINE)
    assert {"run", "cp", "up", "secret set", "pool rotate-master"} < set(verbs)
    return {verb: fake.cli(*verb.split(), "--help", check=True).stdout for verb in verbs}


def test_every_verb_has_help_and_json(helps):
    for verb, text in helps.items():
        assert text.startswith(f"Usage: berth {verb} ")
        assert "--json" in text or re.fullmatch(WITHOUT_JSON, verb)
        assert max(map(len, text.splitlines())) <= 80, verb


def test_a_family_lists_its_verbs(fake):
    for family in ("template", "snapshot"):
        asked, bare = fake.cli(family, "--help", check=True), fake.cli(family)
        assert (bare.returncode, bare.stdout) == (2, "")
        assert f"berth {family} rm " in asked.stdout and f"berth {family} rm " in bare.stderr


def test_the_manual_page_is_clean_and_says_all_that_help_does(fake, helps):
    source = fake.cli("manual", check=True).stdout
    lint = subprocess.run(["mandoc", "-Tlint", "-Wstyle"], input=source, capture_output=True, text=True)
    assert (lint.returncode, lint.stdout, lint.stderr) == (0, "", "")

    shown = subprocess.check_output(["mandoc", "-Tutf8", "-Owidth=1000"], input=source, text=True)
    page = " ".join(re.sub(".\b", "", shown).split())
    for verb, text in helps.items():
        prose, options = text.split("\nOptions:\n")
        usage, *paragraphs = prose.split("\n\n")
        assert usage.removeprefix("Usage: ").replace(" [OPTIONS]", "") in page
        for part in (*paragraphs, options.split("  -h, --help")[0]):
            assert " ".join(part.split()) in page, verb


@pytest.mark.parametrize(
    ("line", "code", "meant"),
    [
        ("lss", 2, "`berth ls`"),
        ("snapshots", 2, "`berth snapshot`"),
        ("roll", 2, "`berth rollback`"),
        ("help shlel", 2, "`berth shell`"),
        ("images", 2, "`berth template ls`"),
        ("drain", 2, "`berth host drain`"),
        ("template biuld x", 2, "`berth template build`"),
        ("snapshot lss", 1, "`berth snapshot ls`"),
        ("snapshot create tester", 1, "`berth snapshot take`"),
        ("ls --jsno", 2, "--json"),
        ("ls -json", 2, "--json"),
        ("run --memroy=1g true", 125, "--memory"),
        ("exec biulder true", 125, '"builder"'),
        ("rm testr", 1, '"tester"'),
        ("cp testr:a b", 1, '"tester"'),
        ("create --snapshot buildr", 1, '"builder"'),
        ("frobnicate", 2, None),
        ("x", 2, None),
        ("--json ls", 2, None),
        ("ls --frobnicate", 2, None),
        ("rm unlike", 1, None),
    ],
)
def test_a_slip_gets_the_nearest_word_and_nonsense_gets_none(fake, line, code, meant):
    done = fake.cli(*line.split())
    assert (done.returncode, done.stdout) == (code, "")
    assert re.findall(r"did you mean (.*)\?", done.stderr) == ([meant] if meant else [])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cp a b", "SANDBOX:PATH"),
        ("snapshot auto tester maybe", "on or off"),
        ("kill -s TERM tester", "needs --process"),
        ("create --allow https://a.test", "--allow takes a host"),
        ("template rm a/b", "is not NAME"),
        ("completion fish", "bash or zsh"),
    ],
)
def test_a_mistake_that_only_the_verb_sees_exits_with_2_as_well(fake, line, words):
    done = fake.cli(*line.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
