#!/bin/bash
# The first process of the outer VM. It runs the job that lies beside it, and reports on the second serial port.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root TERM=dumb

declare kernel command
# shellcheck source=/dev/null
. "$(dirname "$0")/job"

mount_kernel_files() {
    mount -t proc proc "$1/proc"
    mount -t devtmpfs dev "$1/dev"
    mount -t tmpfs -o mode=0755 run "$1/run"
}

# The kernel's modules are on a disk image, and not where the host's modprobe would look.
provide_modules() {
    mkdir -p /run/kernel/lib/modules
    insmod "$kernel"/boot-modules/*-virtio_blk.ko
    mount -o ro /dev/vdb /run/kernel/lib/modules
    printf '#!/bin/sh\nexec /sbin/modprobe --config /dev/null --dirname /run/kernel "$@"\n' >/run/kernel/modprobe
    chmod +x /run/kernel/modprobe
    echo /run/kernel/modprobe >/proc/sys/kernel/modprobe
    /run/kernel/modprobe --all btrfs kvm_amd loop overlay tun virtio_rng
}

# Lays a writable root over the host's.
enter_overlay() {
    mkdir /run/{lower,upper,work,root}
    mount --bind / /run/lower
    mount -t overlay -o lowerdir=/run/lower,upperdir=/run/upper,workdir=/run/work root /run/root
    mount_kernel_files /run/root
    mkdir /run/root/run/{kernel,old}
    mount --rbind /run/kernel /run/root/run/kernel
    pivot_root /run/root /run/root/run/old
    cd "$PWD"
    umount --lazy /run/old
}

mount -t proc proc /proc
mountpoint --quiet /dev || mount -t devtmpfs dev /dev
mount -t tmpfs -o mode=0755 run /run
provide_modules
enter_overlay

export TMPDIR=/scratch BERTH_WORKER_IMAGES_DIR=/scratch/images
# With XSAVE, a nested guest's vector registers are corrupted now and then. Mitigations only slow it down.
# For cx16, see docs/machines.md.
export BERTH_WORKER_KERNEL_ARGUMENTS="noxsave clearcpuid=cx16 mitigations=off cryptomgr.notests"
# A nested boot takes minutes where this machine has to share its core.
export BERTH_WORKER_STEP_TIMEOUT=10m
mkdir -p /dev/{pts,shm} $TMPDIR
ln -s /proc/self/fd /dev/fd
mount -t devpts -o ptmxmode=0666 pts /dev/pts
mount -t tmpfs shm /dev/shm
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t btrfs -o noatime,nodiscard /dev/vda $TMPDIR
chmod 1777 $TMPDIR
ip link set lo up
stty -onlcr cols 120

status=0
"${command[@]}" </dev/null || status=$?
echo $status >/dev/ttyS1
# Setting the line waits until all has been sent.
stty onlcr
echo b >/proc/sysrq-trigger
