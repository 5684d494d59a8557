#!/bin/bash
# packages.sh [--tests | --bench | --lint | --deb | --containers | --browser]: installs those of the distribution's
# packages that are missing.
set -euo pipefail
# shellcheck source=deploy/common.sh
. "$(dirname "$0")/common.sh"

# Any one of "a|b" will do; the first is the one installed.
TO_BUILD=(gcc libc6-dev make protobuf-c-compiler protobuf-compiler python3 python3-yaml libarchive-dev libbtrfsutil-dev
    'libcurl4-openssl-dev|libcurl4-gnutls-dev' libhttp-parser-dev libinih-dev libjansson-dev libmicrohttpd-dev
    libmnl-dev libnats-dev libnftnl-dev libprotobuf-c-dev libprotobuf-dev libseccomp-dev libsqlite3-dev libssl-dev
    libwslay-dev libc-ares-dev libevent-dev libldns-dev zlib1g-dev libacl1-dev libbz2-dev liblzma-dev libzstd-dev
    nettle-dev esbuild)
FOR_IMAGES=(ca-certificates debian-archive-keyring e2fsprogs gpg kmod mmdebstrap mount xz-utils zstd)
TO_RUN=(btrfs-progs git nats-server qemu-system-x86)
TO_TEST=(busybox-static curl default-jre-headless docker-registry iproute2 jq libcmocka-dev nftables procps prometheus
    python3-venv mandoc zsh)
TO_PACK=(dpkg-dev)
FOR_CONTAINERS=(git 'kubernetes-client|kubectl' podman runc)
FOR_THE_CONSOLE=(chromium)
TO_BENCH=(nginx runsc socat wrk)
TO_LINT=(clang clang-format clang-tidy libclang-rt-dev node-typescript shellcheck)

is_installed() {
    # shellcheck disable=SC2016 # The format is dpkg's.
    [[ $(dpkg-query --show --showformat='<${db:Status-Status}>' "$@" 2>/dev/null) == *'<installed>'* ]]
}

# Berth starts its own copies of these. The services of their packages would listen on every address.
disable_services() {
    local package
    for package; do
        if [[ $package != @(docker-registry|nats-server|nginx|prometheus) ]] || ! is_installed "$package"; then
            continue
        elif [[ -d /run/systemd/system ]]; then
            systemctl --quiet disable --now "$package.service"
        else
            # Some scripts fail to stop what policy-rc.d kept from starting.
            if "/etc/init.d/$package" status >/dev/null 2>&1; then
                "/etc/init.d/$package" stop
            fi
            DPKG_MAINTSCRIPT_PACKAGE=$package deb-systemd-helper disable "$package.service"
        fi
    done
}

install() {
    export DEBIAN_FRONTEND=noninteractive
    installing=("$@")
    trap 'disable_services "${installing[@]}"' EXIT
    step "Updating the package lists"
    # One broken source fails the update, although the others were read. If it was one that we need, the next step says.
    apt-get --quiet=2 update || step "Some package sources could not be read; going on with the others"
    with_progress "Installing $*" apt-get --quiet --yes --no-install-recommends --no-remove \
        --option DPkg::Lock::Timeout=300 install "$@"
}

install_missing() {
    local wanted choices missing=()
    for wanted; do
        IFS='|' read -ra choices <<<"$wanted"
        is_installed "${choices[@]}" || missing+=("${choices[0]}")
    done
    ((${#missing[@]} == 0)) || as_root "$0" --install "${missing[@]}"
}

command -v apt-get >/dev/null || die "this host has no apt-get" "Use Debian 12, Debian 13 or Ubuntu 24.04."
case ${1:-} in
--install)
    install "${@:2}"
    ;;
--tests)
    install_missing "${TO_BUILD[@]}" "${FOR_IMAGES[@]}" "${TO_RUN[@]}" "${TO_TEST[@]}"
    # For the outer VM. It is part of QEMU up to 7.2, and a package of its own since.
    [[ -x /usr/lib/qemu/virtiofsd ]] || install_missing virtiofsd
    ;;
--deb)
    install_missing "${TO_BUILD[@]}" "${FOR_IMAGES[@]}" "${TO_PACK[@]}"
    ;;
--containers)
    install_missing "${FOR_CONTAINERS[@]}"
    ;;
--browser)
    install_missing "${FOR_THE_CONSOLE[@]}"
    ;;
--bench)
    install_missing "${TO_BENCH[@]}"
    ;;
--lint)
    install_missing "${TO_LINT[@]}"
    ;;
*)
    install_missing "${TO_BUILD[@]}" "${FOR_IMAGES[@]}" "${TO_RUN[@]}"
    ;;
esac
