#!/bin/bash
# build.sh BIN_DIR OUT_DIR: makes the Debian packages from the built programs and images.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
top=$here/../..
# shellcheck source=deploy/common.sh
. "$here/../common.sh"

bin=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
images=${BERTH_WORKER_IMAGES_DIR:-/var/cache/berth/images}
version=$("$bin/berth-api" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
scratch=$(mktemp -d --tmpdir="$out")
trap 'rm -rf "$scratch"' EXIT
umask 022

# dpkg-shlibdeps wants to be in a source package.
mkdir "$scratch/debian"
touch "$scratch/debian/control"

# The package that the functions below add to.
begin() {
    name=$1
    root=$scratch/$name
    libraries=
    install -D -m 644 "$top/LICENSE" "$root/usr/share/doc/$name/copyright"
    mkdir "$root/DEBIAN"
}

add_programs() {
    install -D -s -t "$root/usr/bin" "${@/#/$bin/}"
    libraries=$(cd "$scratch" && dpkg-shlibdeps -O "$root/usr/bin/$1" | sed 's/^shlibs:Depends=//')
}

add_unit() {
    install -D -m 644 -t "$root/lib/systemd/system" "$here/../systemd/$name.service"
    install -t "$root/DEBIAN" "$here/postinst" "$here/prerm"
}

# finish SUMMARY [DEPENDENCY...]
finish() {
    local depends
    depends=$(printf '%s\n' "${@:2}" ${libraries:+"$libraries"} | paste -sd,)
    cat >"$root/DEBIAN/control" <<END
Package: $name
Version: $version
Architecture: $architecture
Maintainer: The Berth project
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: $depends
Section: admin
Priority: optional
Description: $1
 Berth is a sandbox platform for AI agents. Each task gets its own microVM.
END
    dpkg-deb --root-owner-group -Zzstd --build "$root" "$out/${name}_${version}_$architecture.deb" >/dev/null
    step "$out/${name}_${version}_$architecture.deb"
}

service() {
    begin "$1"
    add_programs "$1"
    add_unit
    finish "$2" berth passwd ca-certificates
}

rm -f "$out"/berth*.deb

begin berth
add_programs berth
install -d "$root"/usr/share/{man/man1,bash-completion/completions,zsh/vendor-completions}
"$bin/berth" manual | gzip -9n >"$root/usr/share/man/man1/berth.1.gz"
"$bin/berth" completion bash >"$root/usr/share/bash-completion/completions/berth"
"$bin/berth" completion zsh >"$root/usr/share/zsh/vendor-completions/_berth"
install -D -m 644 -t "$root/usr/share/doc/berth/docs" "$top"/docs/*.{md,svg}
install -D -m 644 -t "$root/usr/share/doc/berth/docs/images" "$top"/docs/images/*
install -D -m 644 -t "$root/usr/share/berth/monitoring" "$here"/../monitoring/{prometheus.yml,alerts.yml,dashboard.json}
finish "command line of Berth" ca-certificates git

service berth-api "HTTP API and web console of Berth"
service berth-scheduler "scheduler of Berth"
service berth-credbroker "credential broker of Berth"
service berth-gateway "network gateway of a Berth host"

begin berth-vmm-worker
add_programs berth-vmm-worker berth-daemon berth-unpack
install "$here/../prepare-pool.sh" "$root/usr/bin/berth-prepare-pool"
add_unit
finish "worker of a Berth host" berth berth-gateway berth-images btrfs-progs mount qemu-system-x86

begin berth-bus
add_unit
finish "node of Berth's message bus" berth nats-server passwd procps

begin berth-images
mkdir -p "$root/usr/share/berth/images/templates"
cp -rL "$images/kernel" "$root/usr/share/berth/images"
cp -rL "$images/templates/base" "$root/usr/share/berth/images/templates"
install -t "$root/DEBIAN" "$here/postinst"
echo "The guest's kernel and root are made of Debian's packages, under the terms in that root's /usr/share/doc." \
    >"$root/usr/share/doc/$name/copyright"
finish "guest kernel and base template of Berth" berth
