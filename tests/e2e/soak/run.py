"""The course of a soak: four stretches, in each of which some services are killed and the others are watched."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

from harness import SERVICES, wait_until

from . import lifecycle, reading
from .client import PatientApi, Tally

# A kill would hide a leak of memory. Each service is spared in a pair of stretches of its own, so that for any two
# services there is a stretch in which one lives on while the other keeps dying.
STRETCHES = 4
SPARED_IN = dict(zip(SERVICES, itertools.combinations(range(STRETCHES), 2), strict=True))
# The start of a stretch fills the caches and thread pools of the services that the one before had killed.
WARM_UP_SHARE = 0.2
LONGEST_KILL_DELAY_S = 0.5
PROGRESS_EVERY = 100

# So short that all which the worker keeps of a deleted sandbox must be gone when the stack has rested.
RETENTION_S = 20
SETTINGS = reading.METRICS_SETTINGS | {
    "BERTH_WORKER_WARM_POOL": "0",
    "BERTH_WORKER_DEFAULT_MEMORY_MIB": "128",
    "BERTH_WORKER_HISTORY": f"{RETENTION_S}s",
    "BERTH_WORKER_AUDIT_RETENTION": f"{RETENTION_S}s",
    "BERTH_UP_LOG_MIB": "1",
}
EXPIRING_ROWS = ("worker.operations", "worker.audit_logs", "worker.connections")


class Soak:
    """`failures` lists what went wrong on the way, and `stretches` has the two readings of each stretch."""

    def __init__(self, stack, *, seed, lanes, kill_every, say):
        self.stack, self.seed, self.lanes, self.kill_every, self.say = stack, seed, lanes, kill_every, say
        self.api = PatientApi(stack.api)
        self.done, self.kills = Tally(), Tally()
        self.failures, self.stretches = [], []
        self.first = None
        self._killing = threading.Lock()
        self._started = time.monotonic()
        self._begun = 0

    @property
    def elapsed_s(self):
        return time.monotonic() - self._started

    def fail(self, text):
        self.failures.append(text)
        self.say(f"FAILED {text}")

    def kill(self, service, delay_s):
        time.sleep(delay_s)
        with self._killing:
            self.stack.kill(service)
            self.kills.add(service)

    def live(self, number, victims, killer):
        """The seed and the number alone decide what a lifecycle does, and what is killed meanwhile."""
        random = Random(f"{self.seed}/{number}")
        steps = lifecycle.draw_steps(random)
        kill = None
        if random.randrange(self.kill_every) == 0:
            kill = killer.submit(self.kill, random.choice(victims), random.uniform(0, LONGEST_KILL_DELAY_S))
        try:
            lifecycle.Lifecycle(self.api, random, self.done).live(steps)
        except Exception as failure:
            self.fail(f"lifecycle {number} {steps}: {failure!r}")
        self.done.add("lifecycles")
        if kill:
            kill.result()
        if number % PROGRESS_EVERY == 0:
            self.say(f"{number} in {self.elapsed_s:.0f} s, {self.kills.total()} kills, {len(self.failures)} failures")

    def load(self, end, end_s, victims):
        """Until `end` lifecycles have begun, or `end_s` seconds of the run have passed."""
        counting = threading.Lock()

        def next_number():
            with counting:
                if self._begun >= end or self.elapsed_s >= end_s:
                    return None
                self._begun += 1
                return self._begun

        def lane(_):
            for number in iter(next_number, None):
                self.live(number, victims, killer)

        with ThreadPoolExecutor(self.lanes) as killer, ThreadPoolExecutor(self.lanes) as lanes:
            list(lanes.map(lane, range(self.lanes)))

    def remove_strays(self):
        """So that one failure is not counted again in every later reading."""
        for item in self.api.pages("/v1/sandboxes"):
            self.fail(f"{item['id']} was left, {item['state']}")
            self.api.delete(f"/v1/sandboxes/{item['id']}?wait=true")
        for snapshot in self.api.pages("/v1/snapshots"):
            self.fail(f"{snapshot['id']} was left")
            self.api.delete(f"/v1/snapshots/{snapshot['id']}", expect=204)

    def rest(self):
        """Returns a reading, once what is kept for a while has expired."""
        self.stack.wait_ready()
        self.remove_strays()
        ended = time.monotonic()
        try:
            wait_until(lambda: not any(map(reading.read_rows(self.stack).get, EXPIRING_ROWS)), "old records to go")
        except AssertionError as failure:
            self.fail(str(failure))
        return reading.read(self.stack) | {"lifecycles": self.done["lifecycles"], "rest_s": time.monotonic() - ended}

    def check_restarts(self):
        for name, entry in self.stack.status().items():
            if entry["restarts"] != self.kills[name]:
                self.fail(f"{name} was killed {self.kills[name]} times, but started again {entry['restarts']} times")

    def run(self, count, limit_s, on_stretch):
        self.api.post("/v1/secrets", {"name": lifecycle.SECRET, "value": lifecycle.SECRET_VALUE}, expect=201)
        # What is made once, at its first use, belongs to the beginning.
        lifecycle.Lifecycle(self.api, Random(self.seed), Tally()).live(list(lifecycle.SHARES))
        self.first = self.rest()
        began_s = self.elapsed_s
        for stretch in range(STRETCHES):
            victims = [name for name in SERVICES if stretch not in SPARED_IN[name]]
            self.say(f"stretch {stretch + 1} of {STRETCHES} kills {', '.join(victims)}")
            readings = []
            for share in ((stretch + WARM_UP_SHARE) / STRETCHES, (stretch + 1) / STRETCHES):
                self.load(round(count * share), began_s + (limit_s - began_s) * share, victims)
                readings.append(self.rest())
            self.stretches.append({"victims": victims, "before": readings[0], "after": readings[1]})
            on_stretch()
        self.check_restarts()
        if self._begun < count:
            self.fail(f"the time ran out after {self._begun} of {count} lifecycles")

    @property
    def record(self):
        return {
            "seed": self.seed,
            "seconds": round(self.elapsed_s),
            "done": self.done,
            "kills": self.kills,
            "repeats": self.api.repeats,
            "failures": self.failures,
            "first": self.first,
            "stretches": self.stretches,
        }
