"""Seeded random walks over every lifecycle action, side by side and with several actions queued at once."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from support.lifecycle import await_operation
from support.snapshot import emptied_afterwards

SEEDS = (1, 2)
TURNS = 22
LIVE = ("running", "paused", "suspended")
SETTLED = (*LIVE, "stopped")

# From which states each is possible, and where it leads. None is where it was.
ACTIONS = {
    "pause": (("running", "paused"), "paused"),
    "suspend": (LIVE, "suspended"),
    "wake": (LIVE, "running"),
    "resume": (("running", "paused"), "running"),
    "restore": (("running", "suspended"), "running"),
    "stop": (SETTLED, "stopped"),
    "kill": (SETTLED, "stopped"),
    "start": (("running", "stopped"), "running"),
    "checkpoint": (LIVE, None),
}


@dataclass
class Model:
    state: str = "running"
    disk: str = ""
    memory: str = ""

    def lose_memory(self, state):
        self.state, self.memory = state, ""


@dataclass
class Walk:
    sandbox: object
    chance: random.Random
    model: Model = field(default_factory=Model)
    snapshots: dict = field(default_factory=dict)  # By ID: its type and the model as it was.
    done: list = field(default_factory=list)

    def foresee(self, action):
        """Whether it must succeed."""
        sources, target = ACTIONS[action]
        if self.model.state not in sources:
            return False
        if target == "stopped":
            self.model.lose_memory(target)
        self.model.state = target or self.model.state
        return True

    def queue_several(self):
        # What ends in a cold boot is slow, and so is drawn less often.
        weights = [1 if action in ("stop", "kill", "start") else 4 for action in ACTIONS]
        actions = self.chance.choices(list(ACTIONS), weights, k=3)
        self.done += actions
        api = self.sandbox.api
        accepted = [api.post(f"{self.sandbox.path}:{action}", expect=202).json for action in actions]
        for action, each in zip(actions, accepted, strict=True):
            expected = None if self.foresee(action) else "failed_precondition"
            assert await_operation(api, each)["terminal_error_code"] == expected, self.done

    def read_and_write(self):
        if self.model.state == "stopped":
            self.sandbox.act("start")
        mark = f"{len(self.done)},"
        script = f"for f in note /dev/shm/note; do printf {mark} >>$f; cat $f; echo; done; sync"
        self.model = Model("running", self.model.disk + mark, self.model.memory + mark)
        assert self.sandbox.sh(script).split() == [self.model.disk, self.model.memory], self.done

    def snapshot(self):
        kind = self.chance.choice(["full", "full", "disk"]) if self.model.state in LIVE else "disk"
        self.snapshots[self.sandbox.snapshot(snapshot_type=kind)["id"]] = kind, copy.copy(self.model)

    def forget_a_snapshot(self):
        if self.snapshots:
            snapshot_id = self.chance.choice(list(self.snapshots))
            self.sandbox.api.delete(f"/v1/snapshots/{snapshot_id}", expect=204)
            del self.snapshots[snapshot_id]

    def roll_back(self):
        if not self.snapshots:
            self.snapshot()
            self.read_and_write()
        snapshot_id = self.chance.choice(list(self.snapshots))
        (kind, then), restarts = self.snapshots[snapshot_id], self.chance.random() < 0.8
        self.sandbox.rollback(snapshot_id, auto_restart=restarts)
        self.model = Model("running", then.disk, then.memory)
        if kind == "disk" or not restarts:
            self.model.lose_memory("running" if restarts else "stopped")

    def become(self, successor):
        self.sandbox.delete()
        self.sandbox, self.snapshots, self.model.state = successor, {}, "running"

    def fork(self):
        if self.model.state in LIVE:
            self.become(*self.sandbox.fork())
        else:
            self.sandbox.api.post(f"{self.sandbox.path}:fork", {}, expect=412)

    def create_from_snapshot(self):
        if self.model.state in LIVE:
            self.become(self.sandbox.api.create(snapshot_id=self.sandbox.snapshot()["id"]))

    def run(self):
        moves = [self.queue_several, self.read_and_write, self.snapshot, self.roll_back] * 2
        moves += [self.forget_a_snapshot, self.fork, self.create_from_snapshot]
        for move in [*self.chance.sample(moves * (TURNS // len(moves)), TURNS), self.read_and_write]:
            self.done.append(move.__name__)
            move()
            assert self.sandbox.state == self.model.state, self.done


@pytest.mark.slow
@pytest.mark.nested
def test_random_walks_agree_with_a_model(net_stack):
    with emptied_afterwards(net_stack), ThreadPoolExecutor() as pool:
        list(pool.map(lambda seed: Walk(net_stack.api.create(), random.Random(seed)).run(), SEEDS))
