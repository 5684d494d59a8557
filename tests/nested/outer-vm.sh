#!/bin/bash
# outer-vm.sh COMMAND...: runs a command as root in an emulated machine whose CPU offers KVM, for hosts that have none.
# The machine has no network. It sees this host's files, and what it writes is thrown away.
# With OUTER_VM_STATE, a directory, its /scratch is kept there for the next run, beside qemu.pid for cutting its power.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=deploy/common.sh
. "$here/../../deploy/common.sh"

MEMORY_MIB=4096
DISK_GIB=40
TIMEOUT_S=${OUTER_VM_TIMEOUT_S:-3600}
# QEMU's emulation of SVM is unreliable with a second CPU. Firecracker needs XSAVE; AVX would only slow the emulator.
CPU=EPYC,+svm,+npt,-avx,-avx2,-fma,-f16c,check=off

images=${BERTH_WORKER_IMAGES_DIR:-/var/cache/berth/images}
kernel=$(realpath "$images/kernel")

write_job() {
    printf 'kernel=%q\ncd %q\n' "$kernel" "$PWD"
    compgen -e | grep -E '^(BERTH_.*|PATH)$' | while read -r name; do
        printf 'export %s=%q\n' "$name" "${!name}"
    done
    printf 'command=(%s)\n' "$(printf '%q ' "$@")"
}

# With the images already on the btrfs, each stack clones them. Copying them under emulation takes a minute.
make_disk() {
    local copy=$work/mount/images
    truncate --size=${DISK_GIB}G "$state/disk"
    mkfs.btrfs --quiet --metadata single "$state/disk" >/dev/null
    mkdir "$work/mount"
    mount -o loop "$state/disk" "$work/mount"
    mkdir -p "$copy/templates"
    # As the worker's own copies are, or btrfs would refuse the clone.
    chattr +C "$copy/templates"
    cp --recursive --dereference "$kernel/." "$copy/kernel"
    cp --recursive --dereference "$images/templates/." "$copy/templates"
    umount "$work/mount"
}

# Up to QEMU 7.2 it is QEMU's own program; the later one has other options.
share_files() {
    if [[ -x /usr/libexec/virtiofsd ]]; then
        exec /usr/libexec/virtiofsd --socket-path "$1" --shared-dir / --sandbox none --cache always
    fi
    exec /usr/lib/qemu/virtiofsd --socket-path="$1" -o source=/,sandbox=chroot,cache=always
}

# shellcheck disable=SC2046,SC2317 # One word for each process; a trap calls it.
clean_up() {
    kill $(jobs -p) 2>/dev/null || true
    wait
    umount --quiet "$work/mount" || true
    rm -rf --one-file-system "$work"
}

(($# > 0)) || die "usage: $0 COMMAND..."
((EUID == 0)) || die "the outer VM needs root"
work=$(mktemp --directory /var/tmp/berth-outer.XXXXXX)
trap clean_up EXIT
write_job "$@" >"$work/job"
cp "$here/init.sh" "$work/init"
state=${OUTER_VM_STATE:-$work}
[[ -e $state/disk ]] || make_disk

share_files "$work/files.sock" 2>"$work/files.log" &
for ((tries = 0; tries < 300; tries++)); do
    [[ -S $work/files.sock ]] && break
    sleep 0.1
done
[[ -S $work/files.sock ]] || die "virtiofsd did not start" "$(<"$work/files.log")"

step "This CPU has no vmx or svm: starting an emulated machine that has"
timeout --foreground "$TIMEOUT_S" qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none -pidfile "$state/qemu.pid" \
    -machine q35,memory-backend=ram -accel tcg -cpu $CPU -smp 1 \
    -object memory-backend-memfd,id=ram,size=${MEMORY_MIB}M,share=on \
    -chardev socket,id=files,path="$work/files.sock" -device vhost-user-fs-pci,chardev=files,tag=host \
    -drive file="$state/disk",format=raw,if=virtio,cache=unsafe,discard=unmap \
    -drive file="$kernel/modules.img",format=raw,if=virtio,readonly=on -device virtio-rng-pci \
    -serial stdio -serial file:"$work/status" -kernel "$kernel/vmlinux" \
    -append "console=ttyS0 loglevel=3 panic=-1 mitigations=off clearcpuid=cx16 no_timer_check tsc=reliable root=host rootfstype=virtiofs ro init=$work/init" \
    </dev/null &
wait $! || die "the outer VM failed, or did not end within $TIMEOUT_S s"

status=$(tr -dc 0-9 <"$work/status")
[[ $status ]] || die "the outer VM ended before its command did"
exit "$status"
