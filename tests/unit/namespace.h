/* Gives each test a network and a mount namespace of its own, and the means to furnish them. */
#pragma once

#include "captured_log.h"
#include "literals.h"

#include "dtlsvpn/host/io/udp.h"

/* Call first in add_tests(). Ends the program as skipped if namespaces cannot be had. */
void namespace_isolate(TCase *tests);

/* Ends the program as skipped unless it may open /dev/net/tun. */
void namespace_require_tun(void);

/* A second network namespace, with loopback up, and the test's own. */
enum side { HERE, THERE };

/* Later sockets, devices, commands and settings belong to this side. */
void namespace_enter(enum side side);

/* Makes a veth pair with one end on each side, both called `name`, and brings it up. */
void namespace_link(const char *name);

/* Runs `ip`, which must succeed, with arguments that are split at spaces. Returns what it printed,
 * until the next call. */
PRINTF_LIKE(1) const char *ip(const char *format, ...);

/* Replaces what a file holds, as for a setting under /proc/sys. */
void write_text(const char *path, const char *text);

/* Hides a directory behind an empty one. */
void mount_empty(const char *directory);

/* Gives up every capability. */
void drop_privilege(void);

/* Even without DAD, an IPv6 address starts to receive a moment after it was added. */
void await_address(const char *address);

bool is_readable(int fd);
bool has_pending_error(int fd);
void await_readable(int fd);

/* For `for (int tries = 0; !condition; be_patient(&tries))`. Fails the test after a minute. */
void be_patient(int *tries);

/* With both offloads. */
struct udp_socket open_server(uint16_t version, uint16_t port);
struct udp_socket open_client(const char *interface, const char *address, uint16_t port);

/* Waits for a datagram and sends it back. */
void echo_once(struct udp_socket *server);
