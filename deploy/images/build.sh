#!/bin/bash
# build.sh [TEMPLATE...]: builds the images that are missing, or whose recipe has changed, into the worker's images
# directory. For each built-in template that is named it also prepares a root, so that its first use installs nothing.
set -euo pipefail
recipes=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=deploy/common.sh
. "$recipes/../common.sh"

images=${BERTH_WORKER_IMAGES_DIR:-/var/cache/berth/images}
# Each is a directory of the images.
IMAGES=(kernel templates/base "${@/#/prepared/}")

for template; do
    [[ -e $recipes/../templates/$template/packages ]] || die "there is no built-in template named $template"
done

# Sets `recipe` to an image's script, and any further file that the script takes.
find_recipe() {
    case $1 in
    prepared/*) recipe=("$recipes/base.sh" "$recipes/../templates/${1##*/}/packages") ;;
    *) recipe=("$recipes/${1##*/}.sh") ;;
    esac
}

recipe_digest() {
    find_recipe "$1"
    cat "$recipes/debian.sh" "${recipe[@]}" | sha256sum | cut -d' ' -f1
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
    find_recipe "$1"
    # In a mount namespace of its own, a build that is killed leaves no mount behind.
    with_progress "Building the $name image (a minute or two, once)" \
        unshare --mount "${recipe[0]}" "$scratch/out" "$scratch" "${recipe[@]:1}"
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
        as_root "$0" "$@"
        exit
    fi
    umask 022
    mkdir -p "$images"
    exec {lock}>"$images/.lock"
    flock --nonblock "$lock" || { step "Waiting for another build of the images" && flock "$lock"; }
    is_current "$image" || build "$image"
    exec {lock}>&-
done
