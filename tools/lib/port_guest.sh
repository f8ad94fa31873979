# shellcheck shell=bash
# An Arm machine under qemu, with Debian's kernel and no network device. Seccomp filters do not work
# under qemu-user. The whole system is an initial RAM disk, so it needs no driver for a disk.

declare -rA GUEST_KERNEL=([arm64]=linux-image-arm64 [armhf]=linux-image-armmp)
# Emulating an arm64 with all its features, pointer authentication above all, is much slower.
declare -rA GUEST_QEMU=([arm64]='qemu-system-aarch64 -machine virt -cpu cortex-a53'
    [armhf]='qemu-system-arm -machine virt,highmem=off -cpu cortex-a15')
readonly GUEST_BASE=(base-files bash dash coreutils diffutils findutils grep sed kmod netbase)
readonly GUEST_SECONDS_MAX=3600

# pack FOLDER [FIND'S ARGUMENT...]: prints a RAM disk. The kernel takes several, one after another.
pack() (
    cd "$1" && find "${@:2}" -print0 | cpio --quiet --null --create --format=newc
)

# pack_system ROOT: without the drivers for hardware, and what only a compiler or a reader needs.
pack_system() {
    local modules=("$1"/{usr/,}lib/modules/*/kernel) base
    [[ -d ${modules[0]} ]] && base=$1/usr || base=$1
    depmod --basedir "$base" "$(ls "$base/lib/modules")"
    pack "$1" . -regextype egrep \
        \( -regex '\./(boot|var/(cache|lib)|usr/(include|share|lib/linux-image.*))' -o -name '*.a' \
        -o -regex '.*/kernel/(sound|fs)' \) -prune -o \
        \( -type d -o ! -path '*/kernel/drivers/*' -o -regex '.*/(tun|veth)\.ko.*' \)
}

# pack_tests DIRECTORY COMMAND...: the programs built there, the test scripts, and an init.
pack_tests() {
    local files=$1/guest
    rm -rf "$files" && mkdir -p "$files"/{etc,mnt}
    find "$1" tests -path "$files" -prune -o -type f \( -executable -o -name '*.sh' \) -print0 |
        xargs -0 cp --parents --target-directory "$files/mnt"
    printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/:/bin/false >"$files/etc/passwd"
    printf '%s\n' root:x:0: nogroup:x:65534: >"$files/etc/group"
    cp tests/ports/init.sh "$files/init"
    echo "${*:2}" >"$files/command"
    pack "$files" .
    rm -r "$files"
}

# in_guest SUITE ARCHITECTURE DIRECTORY COMMAND...: runs it there, on a copy of what was built in
# DIRECTORY. The words of the command have no blanks in them.
in_guest() {
    local root packages qemu
    mapfile -t packages < <(tools/deps --list quick | grep -Ev '^(gcc|make|auto.*|pkgconf)$')
    root=$(debian_root --unpacked "$1" "$2" "${packages[@]}" "${GUEST_BASE[@]}" "${GUEST_KERNEL[$2]}")
    { pack_system "$root" && pack_tests "${@:3}"; } >"$3/initrd"
    read -ra qemu <<<"${GUEST_QEMU[$2]}"
    timeout --foreground "$GUEST_SECONDS_MAX" "${qemu[@]}" -accel tcg -m 1536 -nodefaults -nic none \
        -display none -serial stdio -no-reboot -kernel "$root"/boot/vmlinuz-* -initrd "$3/initrd" \
        -append 'console=ttyAMA0 quiet panic=-1' </dev/null | sed -u 's/\r$//' | tee "$3/console"
    rm "$3/initrd"
    grep -qx 'the command has succeeded' "$3/console"
}
