# shellcheck shell=bash
# What the scripts share that install from conda-forge for the tests. Source it.

# shellcheck source=deploy/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

micromamba=${BERTH_MICROMAMBA:-$(command -v micromamba || true)}

is_installed() {
    [[ -e $1/installed && $(<"$1/installed") == "$2" ]]
}

# begin_install DIRECTORY STAMP WHAT ARGUMENT...: ends the script, unless it is for this process to install WHAT into
# DIRECTORY, which is then locked. It may run the script again as root, with the ARGUMENTs.
begin_install() {
    local directory=$1 stamp=$2 what=$3 lock
    shift 3
    is_installed "$directory" "$stamp" && exit
    if [[ -z $micromamba ]]; then
        [[ -z ${CI:-} ]] || die "CI runs every test, and some need $what from conda-forge" "Install micromamba."
        step "No micromamba: the tests that need $what will be skipped"
        exit
    fi
    umask 022
    if ! mkdir -p "$directory" 2>/dev/null || [[ ! -w $directory || ! -w $(dirname "$directory") ]]; then
        ((EUID != 0)) || die "cannot write to $directory"
        BERTH_MICROMAMBA=$micromamba as_root "$0" "$@"
        exit
    fi

    exec {lock}>"$directory.lock"
    flock "$lock"
    is_installed "$directory" "$stamp" && exit
    rm -f "$directory/installed"
}

# conda_create PREFIX PACKAGE...: replaces what is at PREFIX.
conda_create() {
    rm -rf "$1"
    with_progress "Installing ${*:2} into $1" \
        "$micromamba" create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}
