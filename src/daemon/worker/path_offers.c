/* Withholds the paths of spent links. Their sockets stay open, so that what still arrives there is
 * counted and draws no ICMP error. */
#include "path_offers.h"

#include <stdio.h>

/* The client leaves a path by telling the server over another. Without one that works, it has to
 * close the connection while it still can, or the server would go on sending. */
static void close_if_no_other_works(const struct quota_meter *quotas, struct client *client)
{
    struct peer_view view;
    client_describe(client, &view);
    const struct quota *spent = NULL;
    for (const struct path_view *path = view.paths; path < view.paths + view.path_count; path++) {
        const struct quota *quota = quota_meter_find_spent(quotas, path->link);
        if (!quota && (path->state == PATH_ACTIVE || path->state == PATH_STANDBY))
            return;
        spent = spent ?: quota;
    }
    if (!spent)
        return;
    char reason[sizeof(struct quota_text) + 48];
    snprintf(reason, sizeof reason, "%s is spent, and no other link works", quota_text(spent).text);
    client_close(client, reason);
}

void path_offers_apply(struct path_offers *offers, const struct quota_meter *quotas,
                       struct client *client, struct outbox *outbox, usec_t now)
{
    struct path_spec usable[OFFERS_MAX];
    size_t count = 0;
    bool any_carrier = false;
    const struct quota *spent = NULL;
    for (const struct path_spec *each = offers->items; each < offers->items + offers->count;
         each++) {
        const struct quota *quota = quota_meter_find_spent(quotas, each->link);
        spent = spent ?: quota;
        any_carrier |= !quota && each->carrier;
        if (!quota)
            usable[count++] = *each;
    }
    offers->spent = spent ? quota_text(spent) : (struct quota_text){""};
    offers->stranded = spent && !any_carrier;
    if (spent) {
        close_if_no_other_works(quotas, client);
        outbox_flush(outbox); /* while a TCP connection there is still open */
    }
    client_set_paths(client, usable, count, now);
}
