"""Takes a stack down and removes its files when the process that made it ends, even by SIGKILL."""

import subprocess

SCRIPT = 'read -r _; "$1" down --force --dir "$2" && rm -rf "$3"'


class Janitor:
    def __init__(self, berth, directory, scratch):
        self._process = subprocess.Popen(
            ["sh", "-c", SCRIPT, "janitor", berth, directory, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )

    def clean_now(self):
        self._process.stdin.close()
        assert self._process.wait() == 0, "a stack could not be removed"
