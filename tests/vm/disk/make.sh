#!/usr/bin/env bash
# Runs in a root of Debian, and makes a disk, a kernel and an initramfs of it in /mnt.
set -euo pipefail

[[ $$ == 1 && $PWD == /mnt ]] || { echo "run it with tools/vm" >&2 && exit 2; }

echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
systemd-machine-id-setup

# A scenario starts those that it is about.
rm /etc/systemd/system/{multi-user,network-online,sysinit}.target.wants/*

# Each process is slow under emulation, and these have nothing to do with the network.
systemctl mask getty.target timers.target {dev-hugepages,dev-mqueue}.mount \
    sys-{kernel-{config,debug,tracing},fs-fuse-connections}.mount proc-sys-fs-binfmt_misc.automount \
    modprobe@{configfs,drm,efi_pstore,fuse}.service \
    systemd-{binfmt,hostnamed,journal-flush,logind,random-seed,udev-trigger}.service \
    systemd-{networkd-persistent-storage,rfkill}.service systemd-{hostnamed,rfkill}.socket
rm /usr/lib/systemd/system-generators/* /var/lib/man-db/auto-update
/usr/lib/systemd/systemd-update-done

cp scenario.service /etc/systemd/system
systemctl enable scenario.service

cp /boot/vmlinuz-* kernel
mktirfs -o initramfs -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 \
    "$(basename /usr/lib/modules/*)"

# Without /proc, /dev and /mnt, and without the bulk of what only builds the package.
rm /boot/*
rm -rf /usr/{include,lib/gcc,libexec/gcc,share/doc/*} /var/lib/apt/lists/*
rm -rf /usr/lib/modules/*/kernel/{sound,drivers/{gpu,infiniband,media,scsi,net/ethernet}}
mount --bind / /media
mke2fs -q -t ext4 -d /media disk 2G
