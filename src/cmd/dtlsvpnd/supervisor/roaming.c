/* Sets a client up on its host, and serves its carrier's requests. */
#include "roaming.h"

#include "links.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/interface.h"

#include <stdlib.h>

struct roaming {
    struct supervisor *supervisor;
    struct links *links;
};

static bool configure(struct supervisor *supervisor, struct bytes request)
{
    struct settings settings;
    if (!settings_read(request, &settings))
        return false;
    settings_strike_out(&settings, supervisor->config->accepted);
    struct interface_plan plan = {settings.mtu, settings.addresses, settings.address_count,
                                  settings.routes, settings.route_count};
    struct error error;
    if (!interface_configure(supervisor->tun.index, &plan, &error)) {
        error_report(&error);
        supervisor_give_up(supervisor);
        return true;
    }
    for (size_t i = 0; i < settings.address_count; i++)
        log_line("%s has the address %s", supervisor->tun.name,
                 prefix_text(&settings.addresses[i]).text);
    supervisor_order(supervisor, ORDER_CONFIGURED, NULL, 0, -1);
    return true;
}

bool roaming_grant(struct roaming *roaming, uint8_t request, struct bytes body)
{
    if (request == REQUEST_CONFIGURE)
        return configure(roaming->supervisor, body);
    if (request == REQUEST_SERVERS)
        return links_set_servers(roaming->links, body);
    if (request == REQUEST_FRESH_SOCKETS)
        links_review(roaming->links, true);
    return request == REQUEST_FRESH_SOCKETS;
}

void roaming_reload(struct roaming *roaming)
{
    links_review(roaming->links, false);
}

struct roaming *roaming_start(struct supervisor *supervisor, struct error *error)
{
    struct roaming *roaming = calloc(1, sizeof *roaming);
    if (!roaming) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    roaming->supervisor = supervisor;
    roaming->links = links_start(supervisor, error);
    if (roaming->links)
        return roaming;
    free(roaming);
    return NULL;
}

void roaming_stop(struct roaming *roaming, bool lift)
{
    (void)lift; /* SCAFFOLD */
    if (!roaming)
        return;
    links_stop(roaming->links);
    free(roaming);
}
