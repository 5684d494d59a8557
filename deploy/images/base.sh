#!/bin/bash
# base.sh OUT SCRATCH [PACKAGE_LIST]: the root file system of the default template, with any further packages.
set -euo pipefail
# shellcheck source=deploy/images/debian.sh
. "$(dirname "$0")/debian.sh"

PACKAGES=bash,ca-certificates,curl,git,iproute2,kmod,less,mount,netbase,passwd,procps,python-is-python3,python3
PACKAGES+=,python3-pip,python3-venv,sudo,tar,vim-tiny
[[ -z ${3:-} ]] || PACKAGES+=,$(paste -sd, "$3")
JOURNAL_MIB=32
# The blocks of one ext4 group.
GROUP_MIB=128

out=$1
root=$2/root

bootstrap "$root" --variant=apt --include="$PACKAGES" \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-include=/usr/share/doc/apt/examples/*' --dpkgopt='path-exclude=/usr/share/info/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*/*' --dpkgopt='path-exclude=/usr/share/man/*/*'

cp "$root/usr/share/doc/apt/examples/debian.sources" "$root/etc/apt/sources.list.d/"
# For the host to tell where a guest gets its packages.
cp "$root/etc/apt/sources.list.d/debian.sources" "$out/apt.sources"

chroot "$root" useradd --create-home --uid 1000 --user-group --groups sudo --shell /bin/bash user
printf 'Defaults !fqdn\nuser ALL=(ALL:ALL) NOPASSWD: ALL\n' >"$root/etc/sudoers.d/user"
chmod 0440 "$root/etc/sudoers.d/user"

# A sandbox is thrown away, so its system Python needs no protection from pip.
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >"$root/etc/pip.conf"

# The daemon gives each sandbox its own.
for file in machine-id hostname resolv.conf; do
    rm -f "$root/etc/$file"
    : >"$root/etc/$file"
done
printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >"$root/etc/hosts"
find "$root/var/log" -type f -delete
mkdir -p "$root/usr/lib/modules"

# With meta_bg the guest can grow the file system to any size, and nothing is reserved for that here.
groups=$((($(size_mib_of "$root") + JOURNAL_MIB + 32) / GROUP_MIB + 1))
make_ext4 "$root" "$out/rootfs.img" $((groups * GROUP_MIB)) ,has_journal,meta_bg -J size=$JOURNAL_MIB
