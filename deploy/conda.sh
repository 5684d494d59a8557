#!/bin/bash
# conda.sh DIRECTORY PACKAGE=VERSION...: keeps programs that only tests need, and that Debian 12 lacks, in
# DIRECTORY/bin. They are conda-forge's. Without micromamba it installs nothing, and their tests skip.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

directory=$1
packages=("${@:2}")
micromamba=${BERTH_MICROMAMBA:-$(command -v micromamba || true)}

is_current() {
    [[ -e $directory/installed && $(<"$directory/installed") == "${packages[*]}" ]]
}

is_current && exit
if [[ -z $micromamba ]]; then
    [[ -z ${CI:-} ]] || die "CI runs every test, and some need ${packages[*]} from conda-forge" "Install micromamba."
    step "No micromamba: the tests that need ${packages[*]} will be skipped"
    exit
fi
parent=$(dirname "$directory")
if ! mkdir -p "$parent" 2>/dev/null || [[ ! -w $parent ]]; then
    ((EUID != 0)) || die "cannot write to $parent"
    BERTH_MICROMAMBA=$micromamba as_root "$0" "$@"
    exit
fi

umask 022
exec {lock}>"$directory.lock"
flock "$lock"
is_current && exit
rm -rf "$directory"
with_progress "Installing ${packages[*]} into $directory" \
    "$micromamba" create --yes --prefix "$directory" --override-channels --channel conda-forge "${packages[@]}"
echo "${packages[*]}" >"$directory/installed"
