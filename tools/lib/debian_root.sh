# shellcheck shell=bash
# Root file systems of any Debian release and architecture, each made once and kept in build/roots
# or $DEBIAN_ROOTS. They come from the mirror that this machine's apt uses. It all needs root.

DEBIAN_ROOTS=${DEBIAN_ROOTS:-$TOP/build/roots}

debian_mirror() {
    # shellcheck disable=SC2016 # for apt
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' |
        sed -n 1p | grep .
}

# bootstrap_debian FOLDER SUITE [OPTION OF MMDEBSTRAP...]
bootstrap_debian() {
    local mirror setting options=(--mode=root --dpkgopt=force-unsafe-io)
    if ! mirror=$(debian_mirror); then
        say "apt knows no mirror of Debian: add one to its sources, and run apt-get update"
        return 1
    fi
    while read -r setting; do
        options+=(--aptopt="$setting")
    done < <(apt-config dump | grep -Ei '^Acquire::(https?::|Check-|Retries)' || true)
    for setting in man locale info; do
        options+=(--dpkgopt="path-exclude=/usr/share/$setting/*")
    done
    # Its mounts end with it, however it ends.
    quietly unshare --mount mmdebstrap --aptopt='Acquire::Retries "3"' "${options[@]}" "${@:3}" \
        "$2" "$1" "deb $mirror $2 main"
}

# debian_root [--unpacked] SUITE ARCHITECTURE PACKAGE...: prints the folder of a minimal system with
# apt and those packages. A second caller waits for the first. Change nothing in it: see in_root.
#
#   --unpacked   only unpacks the packages and what they depend on, and runs none of their programs:
#                for an architecture that this machine cannot execute
debian_root() (
    local variant=apt packages folder
    [[ $1 != --unpacked ]] || { variant=extract && shift; }
    packages=$(printf '%s\n' "${@:3}" | sort -u | paste -sd ,)
    folder=$DEBIAN_ROOTS/$1-$2-$(sha256sum <<<"$variant $packages" | cut -c -8)
    mkdir -p "$DEBIAN_ROOTS" && exec 9>"$folder.lock" && flock 9 || exit
    if [[ ! -d $folder ]]; then
        say "making a root of Debian $1 for $2 in $folder"
        rm -rf --one-file-system "$folder.work"
        bootstrap_debian "$folder.work" "$1" --variant="$variant" --architectures="$2" \
            ${packages:+--include="$packages"} || exit
        mv "$folder.work" "$folder" || exit
    fi
    echo "$folder"
)

# in_root ROOT FOLDER COMMAND...: runs it there, with no network, and with FOLDER as its working
# folder /mnt. What it writes anywhere else is gone when it ends, so ROOT stays as it was made.
in_root() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount --net --pid --fork --kill-child bash -ec '
        root=$1 scratch=$1/mnt
        mount -t tmpfs tmpfs "$scratch"
        mkdir "$scratch"/{changes,work,root}
        mount -t overlay overlay \
            -o "lowerdir=$root,upperdir=$scratch/changes,workdir=$scratch/work" "$scratch/root"
        root=$scratch/root
        mount -t proc proc "$root/proc"
        mount --rbind /dev "$root/dev"
        mount --bind "$2" "$root/mnt"
        exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 \
            chroot "$root" env -C /mnt "${@:3}"' in_root "$@"
}
