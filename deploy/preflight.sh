#!/bin/bash
# Checks, before anything is installed, that Berth could run here. It needs only what every Debian system has.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

# Each directory, and the MiB that a first run puts there.
SPACE=("$PWD:100" /usr:900 "${BERTH_WORKER_IMAGES_DIR:-/var/cache/berth/images}:1200" /var/lib/berth:1800)
# Less will do once the images exist.
SPACE_AGAIN=(/var/lib/berth:500)

is_container() {
    [[ -e /.dockerenv || -e /run/.containerenv || -e /run/systemd/container || -n ${container:-} ]]
}

# lacking PROBLEM FIX: the fix is for a host. In a container it is always the same.
lacking() {
    is_container || die "$1" "$2"
    die "$1" "This is a container. Start it as root, with the host's privileges and devices:" \
        "  docker run --privileged --volume /dev:/dev ..." "If that is so already, then on its host: $2"
}

check_space() {
    local entry directory mount free_mib
    local -A needed_mib
    for entry; do
        directory=${entry%:*}
        until [[ -d $directory ]]; do
            directory=$(dirname "$directory")
        done
        mount=$(stat --format=%d "$directory")
        needed_mib[$mount]=$((${needed_mib[$mount]:-0} + ${entry##*:}))
        free_mib=$(($(stat --file-system --format='%a * %S' "$directory") >> 20))
        ((free_mib >= needed_mib[$mount])) ||
            die "the disk that holds $directory has $free_mib MiB free, and Berth needs ${needed_mib[$mount]} MiB there" \
                "Free some space, or mount a larger disk at ${entry%:*}."
    done
}

can_open() {
    [[ -c $1 ]] && : 2>/dev/null <>"$1"
}

has_btrfs() {
    # Opening its control device loads the module, as mounting would.
    can_open /dev/btrfs-control || modprobe --quiet btrfs 2>/dev/null || true
    grep -qw btrfs /proc/filesystems
}

has_writable_cgroups() {
    [[ -w /sys/fs/cgroup/cgroup.procs || -w /sys/fs/cgroup/memory/cgroup.procs ]]
}

check_privileges() {
    local inside outside count
    [[ -e /proc/self/uid_map ]] || lacking "/proc is not mounted" "mount -t proc proc /proc"
    read -r inside outside count </proc/self/uid_map
    [[ $inside:$outside:$count == 0:0:4294967295 ]] ||
        lacking "this root is only the root of a user namespace" "Run this as the host's real root."
    unshare --mount --propagation unchanged --net --pid --fork true 2>/dev/null ||
        lacking "root may not make namespaces here" "Run this as root, with CAP_SYS_ADMIN and CAP_NET_ADMIN."
    can_open /dev/net/tun || lacking "cannot open /dev/net/tun, for the VMs' networks" "sudo modprobe tun"
    can_open /dev/loop-control || lacking "cannot open /dev/loop-control, for the disk pool" "sudo modprobe loop"
    has_btrfs || lacking "this kernel has no btrfs, for the disk pool" "sudo modprobe btrfs"
    has_writable_cgroups ||
        lacking "cannot write to /sys/fs/cgroup, for the VMs' limits" "sudo mount -t cgroup2 cgroup2 /sys/fs/cgroup"
}

if [[ ${1:-} == --privileges ]]; then
    check_privileges
    exit
fi

[[ $(uname -sm) == "Linux x86_64" ]] ||
    die "Berth runs on x86-64 Linux, and this is $(uname -sm)" "Use an x86-64 machine or VM with Debian 12, Debian 13 or Ubuntu 24.04."
if [[ -e ${BERTH_WORKER_IMAGES_DIR:-/var/cache/berth/images}/templates/base ]]; then
    check_space "${SPACE_AGAIN[@]}"
else
    check_space "${SPACE[@]}"
fi
as_root true || die "Berth needs root to install packages and to start VMs, and sudo refused" "Run this as root."
as_root "$0" --privileges
