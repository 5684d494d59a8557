#!/bin/bash
# nats.sh DIRECTORY: keeps DIRECTORY/nats-server, for the tests of a fleet. A cluster needs a newer one than Debian has
# (docs/fleet.md), so this is its makers' Go module, built with conda-forge's Go.
set -euo pipefail
# shellcheck source=deploy/conda_common.sh
. "$(dirname "$0")/conda_common.sh"

GO=go-nocgo=1.26.3
MODULE=github.com/nats-io/nats-server/v2@v2.12.15

directory=$1
work=$directory/work

begin_install "$directory" "$MODULE" "Go" "$@"
conda_create "$work" "$GO"
with_progress "Building $MODULE into $directory" \
    env -u GOROOT CGO_ENABLED=0 GOBIN="$directory" GOMODCACHE="$work/modules" GOCACHE="$work/cache" GOPATH="$work/path" \
    "$work/bin/go" install -modcacherw "$MODULE"
rm -rf "$work"
echo "$MODULE" >"$directory/installed"
