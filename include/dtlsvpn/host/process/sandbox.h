/* Leaves a process the system calls that it takes to move packets between descriptors it has. */
#pragma once

#include "dtlsvpn/base/error.h"

/* For good, and for every thread. From now on opening a file fails. Making a socket, a process or
 * executable memory, or signalling another process, kills it with SIGSYS. On a kernel without
 * seccomp it logs a warning instead. */
MUST_CHECK bool sandbox_enter(struct error *error);
/* The same, but it may also make IP sockets and pipes, connect and splice. */
MUST_CHECK bool sandbox_enter_for_forwarding(struct error *error);
