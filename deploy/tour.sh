#!/bin/bash
# tour.sh BERTH: starts Berth, shows what it does, and leaves it up.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

program=$1
sandbox=tour-$$
# The tour is of the Berth on this host, whatever other one the environment names.
unset BERTH_URL BERTH_API_KEY

berth() {
    local word shown=berth
    for word; do
        [[ $word == *' '* ]] && shown+=" '$word'" || shown+=" $word"
    done
    printf '$ %s\n' "$shown"
    "$program" "$@" </dev/null
}

family() {
    "$program" tree --quiet "$sandbox"
}

clean_up() {
    family | xargs "$program" rm || true
    "$program" snapshot rm "$sandbox-good" || true
}

step "Starting Berth"
as_root "$program" up

echo
step "One command, in a microVM of its own"
berth run -- uname -a

echo
step "A sandbox keeps its files and its memory while it is suspended to disk"
trap 'clean_up &>/dev/null' EXIT
berth create --name "$sandbox"
berth exec "$sandbox" -- sh -c 'echo still here >/dev/shm/note'
berth suspend "$sandbox"
berth wake "$sandbox"
berth exec "$sandbox" -- cat /dev/shm/note

echo
step "A snapshot undoes a mistake"
berth snapshot "$sandbox" "$sandbox-good"
berth exec "$sandbox" -- rm /dev/shm/note
berth rollback "$sandbox" "$sandbox-good"
berth exec "$sandbox" -- cat /dev/shm/note
berth snapshot rm "$sandbox-good"

echo
step "A fork copies the living machine, memory and all"
berth fork --count 2 "$sandbox"
berth tree "$sandbox"
mapfile -t children < <(family | tail -n +2)
berth exec "${children[0]}" -- cat /dev/shm/note
berth rm "${children[@]}"

echo
step "It reaches only the hosts that you --allow, and each attempt is on record"
berth exec "$sandbox" -- curl --silent http://somewhere.test/
berth audit --verdict deny "$sandbox"
berth rm "$sandbox"
trap - EXIT

cat <<EOF

Berth is up. Try:
  $program run -- python3 -c 'print(6 * 7)'
  $program run -it -- bash
  $program console
  eval "\$($program env)"    # BERTH_URL and BERTH_API_KEY, for the HTTP API
  $program --help
To stop it: $( ((EUID == 0)) || echo 'sudo ')$program down
EOF
