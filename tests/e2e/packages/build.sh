#!/bin/bash
# build.sh DEB_DIR: builds the images that the tests here run, in a store of their own. No registry is asked.
set -euo pipefail
deploy=$(cd "$(dirname "$0")/../../../deploy" && pwd)
# shellcheck source=deploy/common.sh
. "$deploy/common.sh"
# shellcheck source=deploy/images/debian.sh
. "$deploy/images/debian.sh"

store=/var/cache/berth/containers
podman=(podman --root "$store" --runtime runc --cgroup-manager cgroupfs --events-backend none)
build=("${podman[@]}" build --network host --isolation chroot --pull-never --no-cache)

# The packages are for this machine's release, and the base gets this machine's mirrors.
if ! "${podman[@]}" image exists debian; then
    SUITE=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    scratch=$(mktemp -d --tmpdir=/var/tmp)
    trap 'rm -rf --one-file-system "$scratch"' EXIT
    step "Building the base image"
    bootstrap "$scratch/root" --variant=minbase --include=ca-certificates --quiet
    host_sources >"$scratch/root/etc/apt/sources.list"
    host_apt_options >"$scratch/root/etc/apt/apt.conf.d/99host"
    cp /etc/ssl/certs/ca-certificates.crt "$scratch/root/etc/ssl/certs/"
    tar -C "$scratch/root" -c . | "${podman[@]}" import - debian
fi
with_progress "Building the image berth" \
    "${build[@]}" --build-arg BASE=localhost/debian --tag berth --file "$deploy/Containerfile" "$1"
with_progress "Building the image berth-systemd" \
    "${build[@]}" --tag berth-systemd --file "$(dirname "$0")/Containerfile" "$1"
"${podman[@]}" image prune --force >/dev/null
