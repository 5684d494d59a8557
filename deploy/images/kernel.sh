#!/bin/bash
# kernel.sh OUT SCRATCH: Debian's cloud kernel, in the form that both VMMs boot.
set -euo pipefail
# shellcheck source=deploy/images/debian.sh
. "$(dirname "$0")/debian.sh"

# What a guest needs before it has a root file system. Those that are built in are left out.
BOOT_MODULES=(virtio_mmio virtio_blk virtio_net virtio_console virtio_rng vmw_vsock_virtio_transport vmgenid ext4
    crc32c_generic)

out=$1
root=$2/root

# A bzImage says where its compressed kernel is (the kernel's Documentation/arch/x86/boot.rst).
unpack_kernel() {
    local image=$1 setup_sectors offset size
    setup_sectors=$(od -An -tu1 -j$((0x1f1)) -N1 "$image")
    read -r offset size < <(od -An -tu4 -j$((0x248)) -N8 "$image")
    # The last four bytes are the unpacked size, and no part of the zstd stream.
    dd if="$image" iflag=skip_bytes,count_bytes bs=1M skip=$(((setup_sectors + 1) * 512 + offset)) count=$((size - 4)) \
        status=none | zstd --decompress --stdout
}

bootstrap "$root" --variant=extract --include=linux-image-cloud-amd64
image=$(echo "$root"/boot/vmlinuz-*)
release=${image##*/vmlinuz-}
unpack_kernel "$image" >"$out/vmlinux"

# Older kmod looks in /lib only.
[[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
depmod --basedir "$root" "$release"
mkdir "$out/boot-modules"
modprobe --dirname "$root" --set-version "$release" --config /dev/null --show-depends --all "${BOOT_MODULES[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", ++count, $2 }' |
    while read -r number module; do
        xz --decompress --stdout "$module" >"$out/boot-modules/$number-$(basename "$module" .xz)"
    done

make_ext4 "$root/lib/modules" "$out/modules.img" $(($(size_mib_of "$root/lib/modules/") + 12))
