/* The TUN device. The privileged process creates it; any process that holds it can move packets. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/offload.h"

#include <net/if.h>
#include <sys/uio.h>

#define TUN_CLONE_DEVICE "/dev/net/tun"

/* The device lives until the last copy of `fd` is closed. */
struct tun {
    int fd;            /* non-blocking, close-on-exec */
    bool offloads;     /* whether super-packets pass, in both directions */
    bool udp_offloads; /* those of UDP too, and not only of TCP */
    unsigned index;
    char name[IFNAMSIZ];
};

/* An empty `name` takes the first free dtlsvpnN. Does without offloads if the kernel lacks them. */
MUST_CHECK bool tun_create(struct tun *tun, const char *name, bool offloads, struct error *error);

/* Likewise, as the first of several queues. */
MUST_CHECK bool tun_create_with_queues(struct tun *tun, const char *name, bool offloads,
                                       struct error *error);
/* The descriptor of one more. Returns -1 and sets errno on failure. */
int tun_add_queue(const struct tun *tun);

enum tun_result {
    TUN_PACKET,
    TUN_UNUSABLE, /* a packet of a kind that was not asked for; it is gone */
    TUN_EMPTY,
    TUN_GONE, /* someone has deleted the device */
};

enum { TUN_BUFFER_SIZE = 66 * 1024 };

/* Reads one packet into `buffer`, which has TUN_BUFFER_SIZE bytes; `packet` then lies within it. */
MUST_CHECK enum tun_result tun_read(const struct tun *tun, uint8_t *buffer, struct bytes *packet,
                                    struct offload *offload);

enum { TUN_PARTS_MAX = 64 };

/* Writes one packet, given in parts. */
MUST_CHECK bool tun_write(const struct tun *tun, const struct offload *offload,
                          const struct iovec *parts, size_t count);
