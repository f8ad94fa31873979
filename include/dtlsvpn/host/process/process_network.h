/* Whether another process is in this one's network namespace. */
#pragma once

#include <sys/types.h>

enum process_network { NETWORK_SAME, NETWORK_OTHER, NETWORK_UNKNOWN /* it cannot be seen */ };

enum process_network process_network(pid_t pid);
