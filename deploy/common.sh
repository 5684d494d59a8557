# shellcheck shell=bash
# What the set-up scripts share. Source it.

export PATH=$PATH:/usr/sbin:/sbin

step() {
    printf '==> %s\n' "$*" >&2
}

# Prints the problem, then each further argument as a line of its fix.
die() {
    printf 'error: %s\n' "$1" >&2
    shift
    (($# == 0)) || printf '  %s\n' "$@" >&2
    exit 1
}

# Runs a command as root. Proxy settings and Berth's own travel through sudo.
as_root() {
    if ((EUID == 0)); then
        "$@"
        return
    fi
    command -v sudo >/dev/null || die "this step needs root, and sudo is not installed" "Run it again as root."
    local kept names='berth_.*|(https?|all|no)_proxy|firecracker_dir|ssl_cert_file|pip_.*|go(no)?(proxy|sumdb)'
    kept=$(compgen -e | grep -iE "^($names)\$" | paste -sd,) || true
    sudo ${kept:+"--preserve-env=$kept"} "$@"
}

# Runs a long command as a named step. Its output is shown only if it fails; until then, that it is still at work.
with_progress() {
    local title=$1 log status=0
    shift
    step "$title"
    log=$(mktemp)
    "$@" 2>&1 </dev/null | report_progress "$log" || status=$?
    ((status == 0)) || tail -n 40 "$log" >&2
    rm -f "$log"
    ((status == 0)) || die "this step failed: $title"
}

report_progress() {
    local log=$1 start=$SECONDS reported=$SECONDS line
    while IFS= read -r line; do
        printf '%s\n' "$line" >>"$log"
        if ((SECONDS - reported >= 5)); then
            reported=$SECONDS
            printf '    %3d s  %.100s\n' $((SECONDS - start)) "${line//[^[:print:]]/}" >&2
        fi
    done
}
