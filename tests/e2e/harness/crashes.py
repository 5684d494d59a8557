"""Finds crashes and sanitizers' reports in what Berth's programs wrote. A service that restarts would hide them."""

import functools
import re
import signal

FATAL = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGSYS)
SIGNS = re.compile(
    r"(ERROR|WARNING|FATAL): \w+Sanitizer|Sanitizer has encountered|\.[ch]:\d+:\d+: runtime error: "
    r"|\b(malloc|free|realloc)\w*\(\): |double free or corruption|corrupted (double-linked|size)|\*\*\*: terminated"
    rf"|was killed by signal ({'|'.join(str(number.value) for number in FATAL)});"
    rf"|the proxy of slot \d+ ended: ({'|'.join(map(signal.strsignal, FATAL))})"
)
SHOWN_CHARACTERS = 8000


def assert_no_crash(**texts):
    """Each text is a program's log or standard error, under the program's name."""
    found = [
        f"{name}: {text[sign.start() :][:SHOWN_CHARACTERS]}"
        for name, text in texts.items()
        if (sign := SIGNS.search(text))
    ]
    assert not found, "\n".join(found)


@functools.cache
def is_sanitized(bin_dir):
    return b"__asan_default_options" in (bin_dir / "berth").read_bytes()
