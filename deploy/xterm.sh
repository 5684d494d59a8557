#!/bin/bash
# xterm.sh DIRECTORY: puts there the xterm.js that the console is built with. It is taken from one release of Debian
# whatever the host runs, as the guests' kernel is, because Debian 12's own is version 3.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=deploy/images/debian.sh
. "$(dirname "$0")/images/debian.sh"

directory=$1

if ((EUID != 0)); then
    as_root "$0" "$directory"
    exit
fi
command -v mmdebstrap >/dev/null || die "mmdebstrap is not installed" "Run deploy/packages.sh, or make setup."

umask 022
mkdir -p "$directory"
exec {lock}<"$directory"
flock "$lock"
[[ ! -e $directory/copyright ]] || exit 0

scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
with_progress "Fetching xterm.js into $directory" bootstrap "$scratch/root" --variant=extract --include=node-xterm
cp -rL "$scratch"/root/usr/share/nodejs/xterm{,-addon-canvas,-addon-fit} "$directory"
# Last, since it also says that the rest is there.
cp "$scratch/root/usr/share/doc/node-xterm/copyright" "$directory"
