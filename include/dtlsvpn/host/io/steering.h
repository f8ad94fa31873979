/* Has the kernel give each datagram and each packet to the thread of a server that it is for, by
 * the rules of tunnel/steering.h. That takes two small eBPF programs, and so CAP_BPF and Linux 5.5.
 */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

struct steering;

/* `workers` is more than one. Sets errno on failure. */
MUST_CHECK struct steering *steering_new(size_t workers);
/* The programs stay with what they are attached to. Accepts NULL. */
void steering_free(struct steering *steering);

/* To be mapped by the worker. */
int steering_slots_fd(const struct steering *steering);

/* For one socket of a reuseport group, and one queue of a TUN device. Thread N has the one that was
 * made Nth, from 0. Both set errno on failure. */
MUST_CHECK bool steering_attach_socket(const struct steering *steering, int fd);
MUST_CHECK bool steering_attach_tun(const struct steering *steering, int fd);

/* Inner addresses that steering_thread_of_address() would give to another thread. */
struct steered_network {
    struct prefix network;
    uint8_t thread;
};

/* Replaces the earlier ones. Takes over the array, which is from malloc(). Sets errno on failure.
 */
MUST_CHECK bool steering_set_networks(struct steering *steering, struct steered_network *networks,
                                      size_t count);
