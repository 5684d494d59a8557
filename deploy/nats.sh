#!/bin/bash
# nats.sh DIRECTORY: keeps DIRECTORY/nats-server, for the tests of a fleet. A cluster needs a newer one than Debian has
# (docs/fleet.md), so this is its makers' Go module, built with conda-forge's Go.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

GO=go-nocgo=1.26.3
MODULE=github.com/nats-io/nats-server/v2@v2.12.15

directory=$1
micromamba=${2:-$(command -v micromamba || true)}

is_current() {
    [[ -e $directory/installed && $(<"$directory/installed") == "$MODULE" ]]
}

is_current && exit
if [[ -z $micromamba ]]; then
    [[ -z ${CI:-} ]] || die "CI runs every test, and some need Go from conda-forge" "Install micromamba."
    step "No micromamba, so no Go to build nats-server: the tests of a fleet will be skipped"
    exit
fi
if ! mkdir -p "$directory" 2>/dev/null || [[ ! -w $directory ]]; then
    ((EUID != 0)) || die "cannot write to $directory"
    as_root "$0" "$directory" "$micromamba"
    exit
fi

umask 022
exec {lock}<"$directory"
flock "$lock"
is_current && exit
work=$directory/work
rm -rf "$work" "$directory/installed"
with_progress "Installing Go" \
    "$micromamba" create --yes --prefix "$work" --override-channels --channel conda-forge "$GO"
with_progress "Building $MODULE into $directory" \
    env -u GOROOT CGO_ENABLED=0 GOBIN="$directory" GOMODCACHE="$work/modules" GOCACHE="$work/cache" GOPATH="$work/path" \
    "$work/bin/go" install -modcacherw "$MODULE"
rm -rf "$work"
echo "$MODULE" >"$directory/installed"
