"""Each fault at each step of the lifecycle. A test holds one sandbox at every step of one list, and then strikes."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults import FAULTS, full_disk, full_state, kill, no_bus
from scenes import ACTIONS, LISTS
from support.crash import NO_PROGRAMS, POOL_LISTS, read_table, side_by_side, step_places
from support.lifecycle import await_operation

# A row with several states is run from the first of these that it has, or with CRASH_STATES=all from each.
STATES = ("creating", "running", "paused", "suspended", "stopped")
# What CI runs.
SAMPLE = {(kill, "suspend-paused"), (full_disk, "checkpoint-paused"), (no_bus, "wake-paused")}


def states_of(row):
    if row["action"] in ("create", "recover"):
        return ["running"]
    states = [state for state in STATES[1:] if state in row["states"]]
    assert states, f"no sandbox can be brought to {row}"
    return states if os.environ.get("CRASH_STATES") == "all" else states[:1]


def cases_of(row):
    """A row or a list that has no scene is a KeyError."""
    if row["key"] in POOL_LISTS:
        return []
    if "action" not in row:
        return [(row["key"], *LISTS[row["key"]])]
    name = "-".join(filter(None, (row["action"], row["variant"])))
    return [(f"{name}-{state}", ACTIONS[row["action"]], state) for state in states_of(row)]


def sealed_cases_of(row):
    """For a tenant with a key: the rows that seal a sandbox, and those that open or delete a sealed one."""
    cases = cases_of(row) if "stow" in row["steps"] else []
    if "suspended" in row.get("states", ()) and ("fetch" in row["steps"] or row["action"] == "delete"):
        cases = cases_of(row | {"states": ["suspended"]})
    return [(f"sealed-{name}", scene, state) for name, scene, state in cases]


def pytest_generate_tests(metafunc):
    table = read_table(metafunc.config)
    cases = [
        pytest.param(
            *(fault, row, scene, state, cases_from is sealed_cases_of),
            id=f"{fault.__name__}-{name}",
            marks=pytest.mark.long if (fault, name) in SAMPLE else pytest.mark.slow,
        )
        for cases_from in (cases_of, sealed_cases_of)
        for fault in FAULTS
        for row in table or ()
        if row["steps"]
        for name, scene, state in cases_from(row)
    ]
    skipped = pytest.param(*[None] * 5, marks=[pytest.mark.slow, pytest.mark.skip(NO_PROGRAMS)])
    metafunc.parametrize(("fault", "row", "make_scene", "state", "is_sealing"), cases or [skipped])


def places_of(row, fault):
    places = step_places(row)
    if fault is kill and "action" in row:
        places["recorded"] = "once the result is recorded"
    return places


def check_outcome(rig, scene, fault, subject, last_row):
    asked = rig.query("SELECT id FROM operations WHERE sandbox_id = ? AND rowid > ?", subject.id, last_row)
    # A sealed sandbox's log is not in the database.
    if asked and not rig.is_sealing:
        assert rig.query("SELECT seq FROM audit_rows WHERE instr(json, ?)", asked[0]), "it was not audited"
    error = asked and await_operation(rig.api, {"operation_id": asked[0]})["terminal_error"]
    if not error:
        assert not scene.fails_with, "it should have failed"
        scene.check_done(subject)
        return
    excuses = filter(None, (FAULTS[fault], scene.fails_with))
    assert any(excuse in error["message"] for excuse in excuses), f"it failed with {error}"
    scene.check_undone(subject)


def test_a_fault_at_every_step(request, fault, row, make_scene, state, is_sealing, record_property):
    rig = request.getfixturevalue("two_disk_rig" if fault is full_state else "rig")
    places = places_of(row, fault)
    record_property("points", len(places))
    with ThreadPoolExecutor(len(places)) as threads, rig.trial(is_sealing=is_sealing):
        scene = make_scene(rig, row, state)
        subjects = scene.cast(len(places))
        (last_row,) = rig.query("SELECT coalesce(max(rowid), 0) FROM operations")
        held = rig.points.hold_one_at_each(row["key"], places)
        scene.begin(subjects, threads)
        rig.points.await_held(places)

        fault(rig, held)
        rig.stack.wait_ready()
        rig.await_idle()

        def examine(subject):
            try:
                check_outcome(rig, scene, fault, subject, last_row)
                rig.keep_if_running(subject)
            except AssertionError as failure:
                place = next((places[place] for place in held if held[place] == subject.id), "in a child")
                return f"{place}: {subject.id}: {str(failure)[:400]}"
            return None

        failures = list(filter(None, side_by_side(examine, subjects)))
        assert not failures, "\n".join(failures)
