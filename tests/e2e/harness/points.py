"""The test's end of the fault points: see crash/point.h."""

import collections
import select
import socketserver
import threading

from .waiting import wait_until


class Points:
    """Every thread passes at once, unless `wants` returns a name for it. It then stands still until it is released."""

    def __init__(self, table, address="127.0.0.1"):
        self.wants = None
        self.held = {}
        self.results = collections.Counter()
        self.step_count = 0
        boots = {(row["key"], str(at)) for row in table for at, step in enumerate(row["steps"]) if step == "boot_vm"}
        self._booting = None
        lock = self._changed = threading.Condition()
        points = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                words = self.rfile.readline().decode().split()
                with lock:
                    if words and words[0].startswith("sbx_"):
                        points.step_count += 1
                    if "result" in words:
                        points.results[words[0]] += 1
                    if points._booting in words:
                        points.end_boot()
                    wants = points.wants
                    name = wants(*words) if wants and words else None
                    if name is not None:
                        release = points.held[name] = threading.Event()
                if name is not None:
                    release.wait()
                if tuple(words[1:]) in boots:
                    points.begin_boot(words[0], self.connection)

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads = True
            request_queue_size = 128

        self._server = Server((address, 0), Handler)
        self.settings = {"BERTH_CRASH_ADDRESS": address, "BERTH_CRASH_PORT": str(self._server.server_address[1])}
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def begin_boot(self, sandbox_id, connection):
        """Cold boots take turns: an emulated guest that is starved while it calibrates its timer never wakes again."""
        with self._changed:
            self._changed.wait_for(lambda: self._booting is None)
            has_hung_up = select.select([connection], [], [], 0)[0]
            self._booting = None if has_hung_up else sandbox_id

    def end_boot(self):
        with self._changed:
            self._booting = None
            self._changed.notify_all()

    def hold_one_at_each(self, key, places):
        """Each sandbox that begins that list is held at another of the places. Returns a dict of place and sandbox."""
        free, given = list(places), {}

        def wants(sandbox_id, list_key, place):
            if (list_key, place) == (key, "0") and free and sandbox_id not in given.values():
                given[free.pop()] = sandbox_id
            is_its = list_key in (key, "result") and given.get(place) == sandbox_id
            return place if is_its and place not in self.held else None

        self.wants = wants
        return given

    def await_held(self, places):
        def are_held():
            missing = [place for place in places if place not in self.held]
            assert not missing, f"never reached: {missing}"
            return True

        wait_until(are_held, "every fault point", timeout=180)
        self.wants = None

    def release(self, name):
        self.held.pop(name).set()

    def count_results(self):
        with self._changed:
            return self.results.total()

    def run_to_end(self, names):
        """Releases them, and waits until as many jobs have recorded a result."""
        count = self.count_results() + len(names)
        for name in names:
            self.release(name)
        wait_until(lambda: self.count_results() >= count, "the jobs to end", timeout=300)

    def release_all(self):
        self.wants = None
        for name in list(self.held):
            self.release(name)

    def close(self):
        self.release_all()
        self._server.shutdown()
        self._server.server_close()
