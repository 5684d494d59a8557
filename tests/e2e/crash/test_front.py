"""The API and the scheduler are killed before and after each thing that they do on the bus for a request."""

import http.client
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from scenes import Create, Delete, Fork, Scene, Snapshot, Update
from support.lifecycle import await_operation

API, SCHEDULER = "berth-api", "berth-scheduler"
# Usage is reported by the clock, and a request waits again only on a slow host.
UNRELATED = ("UsageHour", ".await")

SCENES = {
    "create": (Create, {"to": "running"}),
    "pause": (Scene, {"action": "pause", "to": "paused"}),
    "update": (Update, {}),
    "snapshot": (Snapshot, {"variant": "disk"}),
    "fork": (Fork, {}),
    "delete": (Delete, {"to": "deleted"}),
}


def insist(api, request):
    """As a client does: the same request, with the same key, until there is an answer."""
    headers = {"Idempotency-Key": secrets.token_hex(16)}

    def attempt():
        try:
            reply = api.request(*request, headers=headers)
        except (OSError, http.client.HTTPException):
            return None
        return reply.status != 503 and reply

    reply = wait_until(attempt, "an answer", timeout=30)
    assert reply.status < 300, reply
    if reply.status == 202:
        assert await_operation(api, reply.json)["terminal_error"] is None
    return reply.json


def play(rig, name, wants, interfere):
    """The request must take effect, and only once."""
    make_scene, row = SCENES[name]
    with ThreadPoolExecutor(1) as thread, rig.trial():
        scene = make_scene(rig, row, "running")
        (subject,) = scene.cast(1)
        (last_row,) = rig.query("SELECT coalesce(max(rowid), 0) FROM operations")
        rig.points.wants = wants
        answer = thread.submit(insist, rig.api, scene.request(subject))
        interfere()
        if name == "create":
            subject.adopt(answer.result()["sandbox_id"])
        answer.result()
        rig.points.wants = None
        rig.stack.wait_ready()
        assert rig.query("SELECT sandbox_id FROM operations WHERE rowid > ?", last_row) == [subject.id]
        scene.check_done(subject)
        rig.keep_if_running(subject)


@pytest.mark.slow
@pytest.mark.parametrize(("service", "name"), [(SCHEDULER, "create"), *((API, name) for name in SCENES)])
def test_a_kill_around_every_act(rig, service, name, record_property):
    places = {}

    def note(program, *place):
        if program == service and not place[1].endswith(UNRELATED):
            places[place] = None

    play(rig, name, note, lambda: None)
    assert len(places) >= 4, places
    record_property("points", len(places))

    for place in places:

        def kill(place=place):
            rig.points.await_held([place])
            rig.stack.kill(service)
            rig.points.release_all()

        play(rig, name, lambda *words, place=place: place if words == (service, *place) else None, kill)
