/* Whether a link's traffic costs money, and who says so. */
#pragma once

#include <stddef.h>

enum metered {
    NOT_METERED,
    METERED_BY_PROFILE,
    METERED_BY_NETWORK_MANAGER,
    METERED_BY_NETWORK_MANAGER_GUESS,
    METERED_BY_DEVICE,
    METERED_BY_NAME,
};

/* For the log and the status. NULL if the link is not metered. */
static inline const char *metered_reason(enum metered metered)
{
    static const char *const reasons[] = {
        [NOT_METERED] = NULL,
        [METERED_BY_PROFILE] = "the profile says so",
        [METERED_BY_NETWORK_MANAGER] = "NetworkManager says so",
        [METERED_BY_NETWORK_MANAGER_GUESS] = "NetworkManager guesses so",
        [METERED_BY_DEVICE] = "its device is a phone or a modem",
        [METERED_BY_NAME] = "its name is a modem's",
    };
    return reasons[metered];
}
