# shellcheck shell=bash
# The guest of tools/vm: its disk, our package for it, and qemu. One root of Debian builds the
# package and becomes the disk. What is made is kept in build/vm until its sources change.

shopt -s inherit_errexit

readonly VM_DIR=$TOP/build/vm GUEST_SUITE=trixie
readonly GUEST_PACKAGES=(linux-image-amd64 apparmor tiny-initramfs systemd-sysv udev dbus e2fsprogs
    systemd-resolved network-manager wpasupplicant hostapd iw firewalld ufw openssh-server
    dnsmasq-base socat libinih-dev)
readonly GUEST_SECONDS=1800 # for one scenario; only a guest that hangs takes so long

# digest FOLDER PATH...: of the files there.
digest() {
    (cd "$1" && find "${@:2}" -type f -print0 | sort -z | xargs -0 sha256sum) | sha256sum | cut -c -12
}

# cached KIND KEY FUNCTION [ARGUMENT...]: prints a folder that the function has filled, now or in an
# earlier run with that key. The function gets the folder as its last argument.
cached() (
    local folder=$VM_DIR/$1.${GUEST_ROOT##*-}.$2
    mkdir -p "$VM_DIR"
    exec 9>"$VM_DIR/$1.lock"
    flock 9
    if [[ ! -d $folder ]]; then
        rm -rf "$VM_DIR/$1".*.*
        mkdir "$folder.work"
        "${@:3}" "$folder.work"
        mv "$folder.work" "$folder"
    fi
    echo "$folder"
)

make_disk() {
    say "making the guest's disk"
    cp "$TOP"/tests/vm/disk/* "$1"
    quietly in_root "$GUEST_ROOT" "$1" bash make.sh
}

# Sets GUEST_ROOT, and GUEST, the folder with the disk, the kernel and the initramfs.
prepare_guest() {
    local tools
    mapfile -t tools < <("$TOP/tools/deps" --list package demo)
    GUEST_ROOT=$(debian_root "$GUEST_SUITE" amd64 "${GUEST_PACKAGES[@]}" "${tools[@]}")
    GUEST=$(cached disk "$(digest "$TOP" tests/vm/disk)" make_disk)
}

# make_package COMMIT FOLDER: with no commit, of the source tree as it is.
make_package() {
    say "building the package${1:+ of commit ${1:0:7}} for the guest"
    mkdir "$2/source"
    if [[ -n $1 ]]; then
        git -C "$TOP" archive "$1"
    else
        tar -C "$TOP" --exclude=./build --exclude=./.git -c .
    fi | tar -C "$2/source" -x
    quietly in_root "$GUEST_ROOT" "$2" source/tools/package /mnt
    rm -rf "$2/source"
}

# guest_package [COMMIT]: prints its path.
guest_package() {
    local folder sources=(Makefile.am configure.ac debian include src tools/package)
    if (($# > 0)); then
        folder=$(cached released "$1" make_package "$1")
    else
        folder=$(cached package "$(digest "$TOP" "${sources[@]}")" make_package '')
    fi
    echo "$folder"/dtlsvpn_*.deb
}

# boot_guest FOLDER SCENARIO: until it powers off. It has the folder as /mnt, and its disk stays as
# it was. With -icount its clock counts its own instructions, so that this machine's load slows its
# time down, and trips none of its time-outs.
boot_guest() {
    local for_speed=(mitigations=off cryptomgr.notests norandmaps init_on_alloc=0)
    local kernel_options=(root=/dev/vda rootfstype=ext4 rw console=ttyS0 quiet net.ifnames=0
        "${for_speed[@]}" "systemd.setenv=SCENARIO=$2")
    timeout --foreground --verbose "$GUEST_SECONDS" env -C "$1" qemu-system-x86_64 \
        -nodefaults -display none -nic none -accel tcg -icount shift=2 -rtc clock=vm -m 1024 \
        -kernel "$GUEST/kernel" -initrd "$GUEST/initramfs" -append "${kernel_options[*]}" \
        -drive "file=${GUEST//,/,,}/disk,format=raw,if=virtio,snapshot=on" -device virtio-rng-pci \
        -virtfs local,path=.,mount_tag=scenario,security_model=none -serial file:console.log \
        </dev/null
}
