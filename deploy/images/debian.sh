# shellcheck shell=bash
# Gets Debian's packages on any host, with the host's own mirrors and proxy. Source it from a recipe.

SUITE=trixie

# The address from which the host's apt takes the Debian archive with this label, if it does.
host_mirror() {
    # shellcheck disable=SC2016 # The format is apt's.
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1" 'Identifier: Packages' | sed -n 1p
}

# Nothing where the host is not Debian: mmdebstrap then uses its own defaults.
host_sources() {
    local main security
    main=$(host_mirror Debian)
    security=$(host_mirror Debian-Security)
    [[ $main ]] || return 0
    echo "deb $main $SUITE main"
    [[ -z $security ]] || echo "deb $security $SUITE-security main"
}

host_apt_options() {
    apt-config dump --no-empty Acquire::http Acquire::https Acquire::Check-Date Acquire::Check-Valid-Until
    echo 'Acquire::Retries "3";'
    echo 'Dir::Etc::netrc "/etc/apt/auth.conf";'
    echo 'Dir::Etc::netrcparts "/etc/apt/auth.conf.d";'
}

# bootstrap ROOT [MMDEBSTRAP OPTION]... Leaves nothing of the host's apt settings in ROOT.
bootstrap() {
    local root=$1 sources
    shift
    mapfile -t sources < <(host_sources)
    host_apt_options >"$root.apt.conf"
    mmdebstrap --verbose --mode=root --format=directory --architectures=amd64 --aptopt="$root.apt.conf" \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg "$@" "$SUITE" "$root" "${sources[@]}"
    rm -rf "$root"/etc/apt/{apt.conf.d/99mmdebstrap,sources.list,sources.list.d/*}
}

# make_ext4 DIRECTORY IMAGE SIZE_MIB [FEATURES [MKE2FS OPTION]...]
# Every choice is spelled out, because the host's mke2fs.conf would otherwise make it.
make_ext4() {
    local directory=$1 image=$2 size_mib=$3 features=${4:-}
    shift $(($# < 4 ? $# : 4))
    truncate --size="${size_mib}M" "$image"
    mke2fs -q -t ext4 -b 4096 -I 256 -i 16384 -m 0 -E lazy_itable_init=0,root_owner=0:0 -d "$directory" \
        -O "none,sparse_super,large_file,huge_file,filetype,dir_index,dir_nlink,ext_attr,extent,extra_isize,flex_bg,64bit,metadata_csum$features" \
        "$@" "$image"
    fallocate --dig-holes "$image"
}

size_mib_of() {
    du --summarize --block-size=1M "$1" | cut -f1
}
