"""The crash matrix for the steps of an upload, a move and an arrival, all of which a drain runs."""

import contextlib
import functools
import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from harness.fleet import BRIDGE_ADDRESS, start_all
from harness.points import Points
from support.crash import (
    NO_PROGRAMS,
    POOL_LISTS,
    Subject,
    crash_dir,
    filling,
    own_volumes,
    read_table,
    side_by_side,
    step_places,
)

pytestmark = pytest.mark.slow

MOVES_AT_ONCE = 4
ARRIVAL = "lifecycle_load_arrival"


class Shuttle:
    """Sandboxes that go back and forth between two hosts. The third is cordoned."""

    def __init__(self, fleet, points, state):
        self.fleet, self.points, self.state = fleet, points, state
        self.source, self.target = fleet.hosts["a"], fleet.hosts["b"]
        self.subjects = side_by_side(self._create, range(MOVES_AT_ONCE))

    def _create(self, _):
        subject = Subject(self.fleet.api, self.fleet.create(on=self.source.name).id)
        self._prepare(subject)
        return subject

    def _prepare(self, subject):
        subject.write_note()
        if self.state == "paused":
            subject.act("pause")

    def drain(self):
        return self.fleet.cli("host", "drain", "--json", self.source.name)

    def finish_drain(self):
        def is_empty():
            done = self.drain()
            assert done.returncode == 0, done.stdout + done.stderr
            return not json.loads(done.stdout)

        wait_until(is_empty, "the drain to end", timeout=180)
        self.fleet.api.post(f"/v1/hosts/{self.source.name}:uncordon", expect=200)
        self.source, self.target = self.target, self.source

    def check(self, subject):
        """It has moved as it was, and not come back from a checkpoint."""
        record = subject.get()
        assert (record["host"], record["state"], record["recovery"]) == (self.source.name, self.state, None)
        subject.check_note()
        self._prepare(subject)


def assert_holds_nothing(host):
    def is_clean():
        volumes = own_volumes(host.pool)
        leaked = volumes + host.footprint.vms() + host.footprint.namespaces() + host.footprint.cgroups()
        assert not leaked, leaked
        return True

    wait_until(is_clean, f"host {host.name} to give everything back")


def run_to_end(points, host, key, held, places):
    """Other moves go on meanwhile. An arrival records no job's result, but says how it ended."""

    def ends_of(place):
        if key == ARRIVAL:
            return len(re.findall(f"{held[place]}: (cannot adopt it|adopted from)", host.worker.log))
        return points.results[held[place]]

    before = {place: ends_of(place) for place in places}
    for place in places:
        points.release(place)
    wait_until(lambda: all(ends_of(place) > before[place] for place in places), "the steps to end", timeout=180)


def kill(fleet, host, points, let_go):
    host.worker.restart(host.worker.env)
    points.release_all()


def full_disk(fleet, host, points, let_go):
    with filling(host.pool) as fill:
        for place in list(points.held):
            fill()
            let_go([place])


def no_bus(fleet, host, points, let_go):
    for node in fleet.nats:
        node.kill()
    let_go(list(points.held))
    start_all(fleet.nats)


@pytest.fixture
def table(pytestconfig):
    return read_table(pytestconfig) or pytest.skip(NO_PROGRAMS)


@pytest.fixture
def points(pytestconfig, table, fleet):
    """Hosts a and b run the worker that has fault points."""
    workers = {host.worker: host.worker.argv for host in (fleet.hosts["a"], fleet.hosts["b"])}
    name = "berth-vmm-worker"
    with contextlib.closing(Points(table, BRIDGE_ADDRESS)) as points:
        fleet.cli("host", "cordon", "c", check=True)
        for worker, argv in workers.items():
            worker.argv = [crash_dir(pytestconfig) / name if word == fleet.bin_dir / name else word for word in argv]
            worker.restart(points.settings)
        yield points
    for worker, argv in workers.items():
        worker.argv = argv
    start_all(fleet.nats)
    for name in fleet.hosts:
        wait_until(lambda name=name: fleet.api.post(f"/v1/hosts/{name}:uncordon", expect=200), f"host {name}")


@pytest.mark.parametrize("key", POOL_LISTS)
@pytest.mark.parametrize("fault", [kill, full_disk, no_bus])
def test_a_fault_at_every_step_of_a_move(fleet, points, table, fault, key, record_property):
    places = step_places(next(row for row in table if row["key"] == key))
    record_property("points", len(places))
    shuttle = Shuttle(fleet, points, POOL_LISTS[key])
    waiting = iter(places)
    while batch := list(itertools.islice(waiting, MOVES_AT_ONCE)):
        print("Striking", ", ".join(places[place] for place in batch))
        victim = shuttle.target if key == ARRIVAL else shuttle.source
        with ThreadPoolExecutor(1) as thread:
            held = points.hold_one_at_each(key, batch)
            thread.submit(shuttle.drain)
            try:
                points.await_held(batch)
                fault(fleet, victim, points, functools.partial(run_to_end, points, victim, key, held))
            finally:
                points.release_all()
        shuttle.finish_drain()
        side_by_side(shuttle.check, shuttle.subjects)
        assert_holds_nothing(shuttle.target)
        assert len(shuttle.source.footprint.vms()) == MOVES_AT_ONCE
    fleet.clear()
    assert_holds_nothing(shuttle.source)
