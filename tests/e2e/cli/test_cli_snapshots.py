"""The verbs for snapshots and forks."""

import json
import subprocess

import pytest
from harness import ROOT, scaled

TOUR = ROOT / "deploy/tour.sh"


@pytest.fixture(scope="module")
def berth(stack):
    """Runs a verb that must succeed, and gives the lines of its output."""
    return lambda *args: stack.cli(*args, check=True).stdout.splitlines()


@pytest.fixture(scope="module")
def trunk(berth):
    (sandbox,) = berth("create", "--name", "trunk", "--memory", "256m")
    berth("exec", sandbox, "touch", "/dev/shm/kept")
    yield sandbox
    berth("rm", sandbox)


@pytest.fixture(scope="module")
def children(berth, trunk):
    made = berth("fork", "-n", 2, "--offline", "trunk")
    yield made
    berth("rm", *made)


def refusal(stack, *args, **options):
    done = stack.cli(*args, **options)
    assert (done.returncode, done.stdout) == (1, ""), done
    return done.stderr


def test_a_snapshot_is_called_by_its_label_or_part_of_its_id(stack, berth, trunk):
    (older,) = berth("snapshot", "--disk-only", "trunk", "good")
    (newer,) = berth("snapshot", "trunk", "good")
    rows = [line.split()[:4] for line in berth("snapshot", "ls", "trunk")[1:]]
    assert rows == [[newer, "good", "full", "ready"], [older, "good", "disk", "ready"]]

    berth("exec", trunk, "rm", "/dev/shm/kept")
    for missing in ("bad", newer[-2:]):
        assert "no snapshot has" in refusal(stack, "rollback", "trunk", missing)
    assert berth("rollback", "trunk", "good") == [newer]
    assert berth("exec", trunk, "ls", "/dev/shm") == ["kept"]

    assert "ambiguous" in refusal(stack, "snapshot", "rm", "good")
    assert berth("snapshot", "rm", older[-8:]) == [older]
    assert berth("run", "--snapshot", "good", "ls", "/dev/shm") == ["kept"]
    assert berth("snapshot", "rm", "good") == [newer]
    assert berth("snapshot", "ls", "-q", "trunk") == []


def test_rolling_snapshots_are_switched(stack, api, berth, trunk):
    for word in ("on", "off"):
        berth("snapshot", "auto", "trunk", word)
        assert api.get(f"/v1/sandboxes/{trunk}").json["rolling_snapshots"] == (word == "on")


def test_the_tree_shows_the_forks(stack, berth, trunk, children):
    _, top, *branches = (line.split() for line in berth("tree", "trunk"))
    assert top[:3] == [trunk, "trunk", "running"]
    assert [branch[0] for branch in branches] == ["├─", "└─"]
    assert {branch[1] for branch in branches} == set(children)
    depths = {row["id"]: row["depth"] for row in json.loads("".join(berth("tree", "--json")))}
    assert [depths[sandbox] for sandbox in (trunk, *children)] == [0, 1, 1]
    assert "narrow" in refusal(stack, "fork", "--allow", "wider.test", "trunk")


def test_a_childs_log_must_follow_from_its_parents(stack, berth, trunk, children, tmp_path):
    assert berth("audit", "verify", children[0])[1].endswith(f"of its parent, {trunk}.")
    own, parents, siblings = (tmp_path / name for name in ("own", "parents", "siblings"))
    for path, sandbox in ((own, children[0]), (parents, trunk), (siblings, children[1])):
        path.write_text("\n".join(berth("audit", "--json", sandbox)) + "\n")
    origin = json.loads(own.read_text().splitlines()[0])
    log = [json.loads(line) for line in parents.read_text().splitlines()]
    assert (origin["parent_id"], origin["prev_hash"]) == (trunk, log[origin["parent_seq"] - 1]["hash"])

    verify = "audit", "verify", "--json", "--file", own
    alone = stack.cli(*verify, check=True)
    assert "not compared" in alone.stderr and not json.loads(alone.stdout)["follows_parent"]
    assert json.loads("".join(berth(*verify, "--parent", parents)))["follows_parent"]
    assert "another sandbox" in refusal(stack, *verify, "--parent", siblings)
    log[0]["kind"] = "dns"
    parents.write_text("".join(json.dumps(line) + "\n" for line in log))
    assert f"parent, {trunk}: record 1 was altered" in refusal(stack, *verify, "--parent", parents)


@pytest.mark.slow
def test_the_tour_finds_its_note_each_time_and_leaves_nothing(stack, api):
    def held():
        return {item["id"] for path in ("/v1/sandboxes", "/v1/snapshots") for item in api.pages(path)}

    before = held()
    done = subprocess.run([TOUR, stack.berth], env=stack.env, capture_output=True, text=True, timeout=scaled(300))
    assert done.returncode == 0, done.stdout + done.stderr
    # After the suspend, after the rollback and in a child.
    assert done.stdout.splitlines().count("still here") == 3
    assert held() == before
