#!/bin/bash
# Installed as berth-prepare-pool. Sees that the worker's pool is on btrfs: if it is not, mounts an image there.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin

pool=${BERTH_WORKER_POOL_DIR:-/var/lib/berth/pool}
image=$pool.img

mkdir -p "$pool"
if [[ $(stat --file-system --format=%T "$pool") != btrfs ]]; then
    if [[ ! -e $image ]]; then
        free_mib=$(df --block-size=1M --output=avail "$pool" | tail -n 1)
        size_mib=$((free_mib * 9 / 10))
        install -m 0600 /dev/null "$image.new"
        truncate --size="${size_mib}M" "$image.new"
        # As `berth up` does it, for the reasons in cli/host/pool.c.
        ((size_mib < 8192)) && layout=--mixed || layout=--metadata=single
        mkfs.btrfs --quiet --nodiscard "$layout" "$image.new"
        mv "$image.new" "$image"
    fi
    mount -t btrfs -o loop,noatime,nosuid,discard=async,metadata_ratio=8 "$image" "$pool"
    losetup --direct-io=on "$(findmnt --noheadings --output SOURCE "$pool" | tail -n 1)" || true
fi
chmod 0711 "$pool"
