/* Prints one line for each effect. The profile's own text goes through output_text(). */
#include "profile_summary.h"

#include "status_quotas.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/privileged_settings.h"

static void begin_line(const char *label, FILE *out)
{
    fprintf(out, "  %-16s", label);
}

static void print_line(const char *label, const char *text, FILE *out)
{
    begin_line(label, out);
    output_text(text, out);
    fputc('\n', out);
}

static void print_endpoint(const struct host_port *endpoint, FILE *out)
{
    output_text(host_port_text(endpoint->host, endpoint->port).text, out);
}

static void print_endpoints(const struct config *profile, FILE *out)
{
    begin_line("connects to", out);
    for (size_t i = 0; i < profile->endpoint_count; i++) {
        fputs(i > 0 ? ", " : "", out);
        print_endpoint(&profile->endpoints[i], out);
    }
    fputc('\n', out);
    if ((profile->transports & USE_TCP) && profile->tcp.port != 0) {
        begin_line("", out);
        fprintf(out, "over TCP port %u%s\n", profile->tcp.port,
                profile->transports & USE_UDP ? " where UDP is blocked" : " only");
    }
}

/* Never the password. */
static void print_proxy(const struct config *profile, FILE *out)
{
    const struct host_port *proxy = &profile->tcp.proxy;
    if (proxy->port == 0)
        return;
    begin_line("proxy for TCP", out);
    print_endpoint(proxy, out);
    fputc('\n', out);
}

static const char *kill_switch_text(const struct config *profile)
{
    static const char *const texts[] = {
        [KILL_SWITCH_OFF] = "off",
        [KILL_SWITCH_AUTO] = "auto: nothing leaves outside the tunnel until the daemon is stopped",
        [KILL_SWITCH_ON] = "on: nothing leaves outside the tunnel until 'dtlsvpn down'",
    };
    return texts[kill_switch_for(profile->kill_switch, profile->full_tunnel)];
}

static void print_networks(const char *label, const struct prefix *list, size_t count, FILE *out)
{
    for (size_t i = 0; i < count; i++)
        print_line(i == 0 ? label : "", prefix_text(&list[i]).text, out);
}

static void print_exceptions(const struct exceptions *exceptions, FILE *out)
{
    if (exceptions->local_lan)
        print_line("local network", "is still reached directly", out);
    print_networks("stays outside", exceptions->networks, exceptions->network_count, out);
    for (size_t i = 0; i < exceptions->link_count; i++)
        print_line(i + exceptions->network_count == 0 ? "stays outside" : "", exceptions->links[i],
                   out);
    for (size_t i = 0; i < exceptions->inbound_count; i++)
        print_line(i == 0 ? "open to callers" : "", port_range_text(&exceptions->inbound[i]).text,
                   out);
}

static void print_costs(const struct config *profile, FILE *out)
{
    if (profile->multipath == MULTIPATH_BOND)
        print_line("multipath", "bond: several links at once, and calls are sent twice", out);
    if (profile->multipath == MULTIPATH_REDUNDANT)
        print_line("multipath", "redundant: everything is sent on every link", out);
    if (profile->multipath != MULTIPATH_FAILOVER)
        print_line("", "a metered link joins the others only if it has a quota", out);
    for (size_t i = 0; i < profile->quota_count; i++) {
        const struct quota *quota = &profile->quotas[i];
        begin_line(i == 0 ? "quota" : "", out);
        output_text(quota->link, out);
        fprintf(out, " may carry %s\n",
                quota_figure((double)quota->limit_bytes, quota_period_name(quota->period)).text);
    }
}

static void print_accepted(const struct config *profile, FILE *out)
{
    print_line("the server sets", "the tunnel's addresses", out);
    if (profile->accepted & ACCEPT_ROUTES)
        print_line("", "routes: it can draw any network into the tunnel", out);
    if (profile->accepted & ACCEPT_DNS)
        print_line("", "dns: it can answer every look-up of a name", out);
    if (profile->accepted & ACCEPT_SUBNETS)
        print_line("", "subnets: it can have this host forward to its local networks", out);
}

static void print_privileged(const struct ini *ini, bool privileged, FILE *out)
{
    const struct entry *entry = privileged_settings_next(ini, NULL);
    if (!entry)
        print_line("hooks", "none", out);
    for (; entry; entry = privileged_settings_next(ini, entry)) {
        begin_line(privileged ? "allowed as root" : "left out", out);
        fprintf(out, "%s = ", entry->key);
        output_text(entry->value, out);
        fputs(privileged ? "\n" : "; --allow-hooks would keep it\n", out);
    }
}

void profile_summary_print(const struct config *profile, const struct ini *ini, bool privileged,
                           FILE *out)
{
    print_endpoints(profile, out);
    print_proxy(profile, out);
    if (profile->interface[0] != '\0')
        print_line("interface", profile->interface, out);
    print_line("full tunnel",
               profile->full_tunnel ? "on: all of this host's traffic goes to the server" : "off",
               out);
    print_line("kill switch", kill_switch_text(profile), out);
    print_exceptions(&profile->exceptions, out);
    print_networks("into the tunnel", profile->own_routes.items, profile->own_routes.count, out);
    print_costs(profile, out);
    print_accepted(profile, out);
    print_privileged(ini, privileged, out);
}
