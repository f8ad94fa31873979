/* Frames from a file or an interface, through libpcap. SIGINT and SIGTERM end either as if it had
 * no more. */
#pragma once

#include "tracer.h"

/* Reads pcap or pcapng; "-" is standard input. */
MUST_CHECK struct capture *capture_open_file(const char *path, struct error *error);

/* Gives up the process's capabilities once the interface is open. */
MUST_CHECK struct capture *capture_open_interface(const char *name, uint16_t port,
                                                  struct error *error);

/* Gives every frame to the tracer, and flushes standard output before each wait. A file that is cut
 * off gets a warning; one that is damaged fails, after the frames before the damage. */
MUST_CHECK bool capture_run(struct capture *capture, struct tracer *tracer, struct error *error);

/* Accepts NULL. */
void capture_close(struct capture *capture);
