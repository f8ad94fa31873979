/* Checks that need only a configuration, its files and the clock. Each reports findings. */
#pragma once

#include "dtlsvpn/config/config.h"

/* Hooks that cannot be run, or that anyone can change. */
void config_check_hooks(const struct config *config);

struct calendar {
    time_t now;
    bool synchronised; /* by NTP or the like, as the kernel has it */
};

struct calendar calendar_read(void);

/* Signs that the calendar is wrong: it is earlier than `file` or a certificate, or nothing sets it
 * and a certificate has expired. */
void config_check_clock(const struct config *config, const char *file, struct calendar calendar);

/* A server's clients that may reach anything without their files saying so. */
void config_check_unrestricted(const struct config *config);

/* A server's clients whose `expires` is past or near. */
void config_check_client_expiry(const struct config *config, time_t now);
