/* Creates the TUN device, and translates between its virtio header and `struct offload`. */
#include "dtlsvpn/host/io/tun.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define NAME_PATTERN   "dtlsvpn%d"
#define NEED_PRIVILEGE "run as root (with sudo) or with CAP_NET_ADMIN"

/* Since Linux 6.2, which the headers may predate. */
#ifndef TUN_F_USO4
#define TUN_F_USO4 0x20
#define TUN_F_USO6 0x40
#endif
#ifndef VIRTIO_NET_HDR_GSO_UDP_L4
#define VIRTIO_NET_HDR_GSO_UDP_L4 5
#endif

static bool explain_open(struct error *error)
{
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return fail(error,
                    "cannot open " TUN_CLONE_DEVICE ": %m; load the driver with `modprobe tun`, "
                    "or give the container that device");
    if (errno == EACCES || errno == EPERM)
        return fail(error, "cannot open " TUN_CLONE_DEVICE ": %m; " NEED_PRIVILEGE
                           ", and in a container allow that device");
    return fail(error, "cannot open " TUN_CLONE_DEVICE ": %m");
}

static bool explain_name(const char *name, struct error *error)
{
    return fail(error,
                "cannot name an interface \"%s\": choose a name of at most %d characters, "
                "without spaces, '/', ':' or '%%'",
                name, IFNAMSIZ - 1);
}

static bool explain_create(const char *name, struct error *error)
{
    if (errno == EPERM)
        return fail(error, "cannot create a TUN device: %m; " NEED_PRIVILEGE);
    if (errno == EBUSY || errno == EEXIST)
        return fail(error,
                    "an interface named %s exists already; stop what made it, or choose "
                    "another name",
                    name);
    if (errno == EINVAL)
        return explain_name(name, error);
    return fail(error, "cannot create a TUN device: %m");
}

static int flags_for(bool offloads)
{
    return IFF_TUN | IFF_NO_PI | (offloads ? IFF_VNET_HDR : 0);
}

static bool open_device(struct tun *tun, const char *name, bool offloads, int flags,
                        struct error *error)
{
    int fd = open(TUN_CLONE_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return explain_open(error);

    /* Exclusive, or we would attach to someone's persistent device and rearrange it. */
    struct ifreq request = {
        .ifr_flags = (short)(flags_for(offloads) | IFF_TUN_EXCL | flags),
    };
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name[0] ? name : NAME_PATTERN);
    unsigned long features = TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN;
    bool made = ioctl(fd, TUNSETIFF, &request) == 0 &&
                (!offloads || ioctl(fd, TUNSETOFFLOAD, features) == 0);
    unsigned index = made ? if_nametoindex(request.ifr_name) : 0;
    if (index == 0) {
        explain_create(request.ifr_name, error);
        close(fd);
        return false;
    }
    *tun = (struct tun){.fd = fd, .offloads = offloads, .index = index};
    tun->udp_offloads =
        offloads && ioctl(fd, TUNSETOFFLOAD, features | TUN_F_USO4 | TUN_F_USO6) == 0;
    memcpy(tun->name, request.ifr_name, sizeof tun->name);
    return true;
}

static bool create(struct tun *tun, const char *name, bool offloads, int flags, struct error *error)
{
    *tun = (struct tun){.fd = -1};
    if (strlen(name) >= IFNAMSIZ || strchr(name, '%'))
        return explain_name(name, error);
    return (offloads && open_device(tun, name, true, flags, error)) ||
           open_device(tun, name, false, flags, error);
}

bool tun_create(struct tun *tun, const char *name, bool offloads, struct error *error)
{
    return create(tun, name, offloads, 0, error);
}

bool tun_create_with_queues(struct tun *tun, const char *name, bool offloads, struct error *error)
{
    return create(tun, name, offloads, IFF_MULTI_QUEUE, error);
}

int tun_add_queue(const struct tun *tun)
{
    struct ifreq request = {.ifr_flags = (short)(flags_for(tun->offloads) | IFF_MULTI_QUEUE)};
    memcpy(request.ifr_name, tun->name, sizeof request.ifr_name);
    int fd = open(TUN_CLONE_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || ioctl(fd, TUNSETIFF, &request) == 0 ? fd : close_keeping_errno(fd);
}

/* The header's fields are in the host's byte order. */
static bool read_offload(const uint8_t *memory, struct offload *offload)
{
    struct virtio_net_hdr header;
    memcpy(&header, memory, sizeof header);
    if (header.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM) {
        offload->partial_checksum = true;
        offload->checksum_start = header.csum_start;
        offload->checksum_offset = header.csum_offset;
    }
    int kind = header.gso_type & ~VIRTIO_NET_HDR_GSO_ECN;
    if (kind == VIRTIO_NET_HDR_GSO_TCPV4 || kind == VIRTIO_NET_HDR_GSO_TCPV6 ||
        kind == VIRTIO_NET_HDR_GSO_UDP_L4)
        offload->segment_size = header.gso_size;
    return kind == VIRTIO_NET_HDR_GSO_NONE || offload->segment_size != 0;
}

enum tun_result tun_read(const struct tun *tun, uint8_t *buffer, struct bytes *packet,
                         struct offload *offload)
{
    ssize_t size = read(tun->fd, buffer, TUN_BUFFER_SIZE);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return TUN_EMPTY;
    if (size < 0) /* EINVAL: the kernel had no virtio header for the packet, and dropped it */
        return errno == EINVAL ? TUN_UNUSABLE : TUN_GONE;

    size_t header_size = tun->offloads ? sizeof(struct virtio_net_hdr) : 0;
    *offload = (struct offload){0};
    if ((size_t)size <= header_size || (tun->offloads && !read_offload(buffer, offload)))
        return TUN_UNUSABLE;
    *packet = (struct bytes){buffer + header_size, (size_t)size - header_size};
    return TUN_PACKET;
}

static struct virtio_net_hdr describe_offload(const struct offload *offload, const uint8_t *packet)
{
    struct virtio_net_hdr header = {
        .flags = offload->partial_checksum ? VIRTIO_NET_HDR_F_NEEDS_CSUM : 0,
        .hdr_len = offload->header_size,
        .gso_size = offload->segment_size,
        .csum_start = offload->checksum_start,
        .csum_offset = offload->checksum_offset,
    };
    if (offload_is_merged_udp(offload))
        header.gso_type = VIRTIO_NET_HDR_GSO_UDP_L4;
    else if (offload->segment_size != 0)
        header.gso_type = packet[0] >> 4 == 4 ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6;
    return header;
}

bool tun_write(const struct tun *tun, const struct offload *offload, const struct iovec *parts,
               size_t count)
{
    if (count == 0 || count > TUN_PARTS_MAX)
        return false;
    if (!tun->offloads)
        return writev(tun->fd, parts, (int)count) > 0;

    struct virtio_net_hdr header = describe_offload(offload, parts[0].iov_base);
    struct iovec all[1 + TUN_PARTS_MAX];
    all[0] = (struct iovec){&header, sizeof header};
    memcpy(all + 1, parts, count * sizeof *parts);
    return writev(tun->fd, all, 1 + (int)count) > 0;
}
