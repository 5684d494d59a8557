#!/bin/bash
# venv.sh DIRECTORY REQUIREMENTS: keeps a Python environment in step with a requirements file.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

venv=$1
requirements=$2
python=/usr/bin/python3

wanted() {
    $python --version
    cat "$requirements"
}

is_current() {
    [[ -e $venv/installed && $(<"$venv/installed") == "$(wanted)" ]]
}

is_current && exit
if ! mkdir -p "$venv" 2>/dev/null || [[ ! -w $venv ]]; then
    ((EUID != 0)) || die "cannot write to $venv" "Choose another place: make VENV=DIRECTORY"
    as_root "$0" "$@"
    exit
fi

umask 022
exec {lock}<"$venv"
flock "$lock"
is_current && exit
rm -f "$venv/installed"
$python -m venv "$venv"
with_progress "Installing the test tools into $venv" \
    "$venv/bin/python" -m pip install --disable-pip-version-check --requirement "$requirements"
wanted >"$venv/installed"
