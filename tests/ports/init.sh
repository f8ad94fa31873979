#!/bin/bash
# The first process of a guest of tools/ports: runs /command in /mnt, and powers off.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

mkdir -p /proc /sys /run /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
modprobe --all tun veth nf_conntrack

echo "# Linux $(uname -rm)"
read -ra command </command
env -C /mnt "${command[@]}" && echo "the command has succeeded"
echo o >/proc/sysrq-trigger
sleep 60
