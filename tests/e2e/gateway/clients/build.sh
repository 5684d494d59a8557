#!/bin/bash
# build.sh OUT PIP: an images directory whose base template also has Node, npm, Chromium and the model vendors' SDKs.
# Everything is downloaded here, on the host, so the tests need no network.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
recipes=$here/../../../../deploy/images
# shellcheck source=deploy/common.sh
. "$recipes/../common.sh"

out=$1
export CLIENTS_ROOT=$out/scratch/root CLIENTS_PIP=$2 CLIENTS_REQUIREMENTS=$here/requirements.txt

# Compiled now, because an emulated guest would take minutes over it.
add_sdks() {
    local root=$1 version target
    version=$(chroot "$root" python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
    target=/usr/local/lib/python$version/dist-packages
    "$CLIENTS_PIP" install --no-compile --only-binary=:all: --python-version="$version" \
        --platform=manylinux2014_x86_64 --platform=manylinux_2_28_x86_64 --target="$root$target" \
        --requirement="$CLIENTS_REQUIREMENTS"
    chroot "$root" python3 -m compileall -q "$target"
}

# The base recipe runs as it is, and finds this in place of the program.
mmdebstrap() {
    command mmdebstrap --include=chromium-headless-shell,fonts-dejavu-core,libnss3-tools,nodejs,npm "$@"
    add_sdks "$CLIENTS_ROOT"
}
export -f add_sdks mmdebstrap

digest=$(cat "$0" "$CLIENTS_REQUIREMENTS" "$recipes"/{base,debian}.sh | sha256sum | cut -d' ' -f1)
template=$out/templates/base
[[ -e $template/recipe && $(<"$template/recipe") == "$digest" ]] && exit

umask 022
rm -rf --one-file-system "$out/scratch" "$template"
mkdir -p "$out/scratch" "$template"
ln --symbolic --force --no-target-directory "${BERTH_WORKER_IMAGES_DIR:-/var/cache/berth/images}/kernel" "$out/kernel"
with_progress "Building the image of network clients (some minutes, once)" \
    unshare --mount "$recipes/base.sh" "$template" "$out/scratch"
rm -rf --one-file-system "$out/scratch"
sha256sum <"$template/rootfs.img" | cut -d' ' -f1 >"$template/digest"
echo "$digest" >"$template/recipe"
