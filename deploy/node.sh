#!/bin/bash
# node.sh DIRECTORY PROJECT: keeps Node, and the packages that PROJECT's lock file pins, in DIRECTORY. Only the tests
# of E2B's JavaScript SDK and CLI need them. That SDK needs a newer Node than Debian 12 has, so it is conda-forge's.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

NODE=nodejs=22.22.3

directory=$1
project=$2
micromamba=${3:-$(command -v micromamba || true)}

wanted() {
    echo "$NODE"
    sha256sum <"$project/package-lock.json"
}

is_current() {
    [[ -e $directory/installed && $(<"$directory/installed") == "$(wanted)" ]]
}

is_current && exit
if [[ -z $micromamba ]]; then
    [[ -z ${CI:-} ]] || die "CI runs every test, and some need Node from conda-forge" "Install micromamba."
    step "No micromamba, so no Node: the tests of E2B's JavaScript SDK and CLI will be skipped"
    exit
fi
if ! mkdir -p "$directory" 2>/dev/null || [[ ! -w $directory ]]; then
    ((EUID != 0)) || die "cannot write to $directory"
    as_root "$0" "$directory" "$project" "$micromamba"
    exit
fi

umask 022
exec {lock}<"$directory"
flock "$lock"
is_current && exit
rm -rf "$directory"/{installed,runtime}
with_progress "Installing Node into $directory" \
    "$micromamba" create --yes --prefix "$directory/runtime" --override-channels --channel conda-forge "$NODE"
cp "$project"/package{,-lock}.json "$directory"
PATH=$directory/runtime/bin:$PATH with_progress "Installing E2B's JavaScript SDK and CLI" \
    npm ci --prefix "$directory" --ignore-scripts --no-audit --no-fund --no-update-notifier
wanted >"$directory/installed"
