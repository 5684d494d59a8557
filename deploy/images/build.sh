#!/bin/bash
# Builds the images that are missing, or whose recipe has changed, into the worker's images directory.
set -euo pipefail
recipes=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=deploy/common.sh
. "$recipes/../common.sh"

images=${BERTH_WORKER_IMAGES_DIR:-/var/cache/berth/images}
# Each is a directory of the images, and has a recipe of the same base name.
IMAGES=(kernel templates/base)

recipe_digest() {
    cat "$recipes/debian.sh" "$recipes/${1##*/}.sh" | sha256sum | cut -d' ' -f1
}

is_current() {
    [[ -e $images/$1/recipe && $(<"$images/$1/recipe") == "$(recipe_digest "$1")" ]]
}

content_digest() {
    (cd "$1" && find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum) | sha256sum | cut -d' ' -f1
}

# An image's path is a link to a finished directory, so that one rename replaces it.
build() {
    local name=${1##*/} scratch=$images/.scratch digest
    rm -rf --one-file-system "$scratch"
    mkdir -m 0700 "$scratch"
    mkdir "$scratch/out"
    # In a mount namespace of its own, a build that is killed leaves no mount behind.
    with_progress "Building the $name image (about a minute, once)" \
        unshare --mount "$recipes/$name.sh" "$scratch/out" "$scratch"
    digest=$(content_digest "$scratch/out")
    echo "$digest" >"$scratch/out/digest"
    recipe_digest "$1" >"$scratch/out/recipe"

    mkdir -p "$images/.store" "$(dirname "$images/$1")"
    mv --no-target-directory "$scratch/out" "$images/.store/$name-$digest"
    sync --file-system "$images"
    ln --symbolic --relative "$images/.store/$name-$digest" "$images/$1.new" --force --no-target-directory
    mv --no-target-directory "$images/$1.new" "$images/$1"
    find "$images/.store" -mindepth 1 -maxdepth 1 -name "$name-*" ! -name "$name-$digest" -exec rm -rf {} +
    rm -rf --one-file-system "$scratch"
}

for image in "${IMAGES[@]}"; do
    is_current "$image" && continue
    if ((EUID != 0)); then
        as_root "$0"
        exit
    fi
    umask 022
    mkdir -p "$images"
    exec {lock}>"$images/.lock"
    flock --nonblock "$lock" || { step "Waiting for another build of the images" && flock "$lock"; }
    is_current "$image" || build "$image"
    exec {lock}>&-
done
