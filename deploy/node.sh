#!/bin/bash
# node.sh DIRECTORY PROJECT: keeps Node, and the packages that PROJECT's lock file pins, in DIRECTORY. Only the tests
# of E2B's JavaScript SDK and CLI need them. That SDK needs a newer Node than Debian 12 has, so it is conda-forge's.
set -euo pipefail
# shellcheck source=deploy/conda_common.sh
. "$(dirname "$0")/conda_common.sh"

NODE=nodejs=22.22.3

directory=$1
project=$2
stamp=$NODE$'\n'$(sha256sum <"$project/package-lock.json")

begin_install "$directory" "$stamp" "Node" "$@"
conda_create "$directory/runtime" "$NODE"
cp "$project"/package{,-lock}.json "$directory"
PATH=$directory/runtime/bin:$PATH with_progress "Installing E2B's JavaScript SDK and CLI" \
    npm ci --prefix "$directory" --ignore-scripts --no-audit --no-fund --no-update-notifier
echo "$stamp" >"$directory/installed"
