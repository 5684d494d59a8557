#!/bin/bash
# conda.sh DIRECTORY PACKAGE=VERSION...: keeps programs that only tests need, and that Debian 12 lacks, in
# DIRECTORY/bin. They are conda-forge's. Without micromamba it installs nothing, and their tests skip.
set -euo pipefail
# shellcheck source=deploy/conda_common.sh
. "$(dirname "$0")/conda_common.sh"

directory=$1
packages=("${@:2}")

begin_install "$directory" "${packages[*]}" "${packages[*]}" "$@"
conda_create "$directory" "${packages[@]}"
echo "${packages[*]}" >"$directory/installed"
