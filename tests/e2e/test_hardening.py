"""How the executables were built, as their ELF headers tell it."""

import re
import subprocess
from pathlib import Path

import pytest

IN_GUESTS = {"berth-daemon", "berth-unpack"}

# What `readelf` prints of each measure.
OF_THE_LINKER = {
    "PIE": r"\(FLAGS_1\).* PIE",
    "RELRO": r"GNU_RELRO",
    "immediate binding": r"\(FLAGS_1\).* NOW",
    "non-executable stack": r"GNU_STACK .* RW  ",
}
# A static program holds these for the C library's sake, however its own code was compiled.
OF_THE_COMPILER = {"stack protector": r"UND __stack_chk_fail", "fortify": r"UND __\w+printf_chk"}


def headers_of(program):
    command = ["readelf", "--wide", "--program-headers", "--dynamic", "--dyn-syms", program]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def lacks(headers, measures):
    return {name for name, sign in measures.items() if not re.search(sign, headers)}


@pytest.mark.plain(reason="a sanitized build is not position independent")
def test_every_executable_is_hardened(pytestconfig):
    bin_dir = Path(pytestconfig.option.bin_dir)
    programs = {program.name: headers_of(program) for program in bin_dir.glob("berth*")}
    assert set(programs) > IN_GUESTS
    for name, headers in programs.items():
        assert ("INTERP" not in headers) == (name in IN_GUESTS), name
        assert not lacks(headers, OF_THE_LINKER | ({} if name in IN_GUESTS else OF_THE_COMPILER)), name
        assert not re.search(r"LOAD .* RWE |TEXTREL", headers), name


def test_a_program_without_the_measures_lacks_each(tmp_path):
    source = '#include <stdio.h>\nint main(int n, char **v) { char b[8]; sprintf(b, "%d", n); return puts(b); }'
    flags = ["-O2", "-U_FORTIFY_SOURCE", "-fno-stack-protector", "-no-pie", "-Wl,-z,norelro,-z,lazy,-z,execstack"]
    subprocess.run(["cc", *flags, "-xc", "-", "-o", tmp_path / "soft"], input=source, text=True, check=True)
    measures = OF_THE_LINKER | OF_THE_COMPILER
    assert lacks(headers_of(tmp_path / "soft"), measures) == set(measures)
