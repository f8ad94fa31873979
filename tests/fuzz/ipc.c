/* Targets for what the privileged process reads from a worker that has been taken over. */
#include "fuzz.h"

#include "../unit/literals.h"
#include "daemon/hook_event.h"
#include "daemon/supervisor/settings_check.h"
#include "daemon/supervisor/uplink_sockets.h"

#include "dtlsvpn/base/address_scope.h"

#include <ctype.h>

static void expect_harmless(const struct prefix *list, size_t count, bool accepted)
{
    ck_assert(accepted || count == 0);
    for (const struct prefix *each = list; each < list + count; each++)
        ck_assert(each->length > 0 && each->length <= 8 * ip_size(&each->ip) &&
                  prefix_scope(each) != SCOPE_HOST);
}

/* On a host at 192.168.1.2/24. */
static void expect_checked(struct settings *settings, unsigned accepted, bool full_tunnel)
{
    struct ip_address reserved[] = {prefix_from("203.0.113.1").ip, prefix_from("192.168.1.1").ip};
    struct local_networks lan = {.networks = {{prefix_from("192.168.1.0/24"), 2}},
                                 .network_count = 1};
    settings_check_apply(settings, &(struct settings_check){accepted, full_tunnel, reserved,
                                                            COUNT_OF(reserved), &lan});
    expect_harmless(settings->addresses, settings->address_count, true);
    expect_harmless(settings->routes, settings->route_count, accepted & ACCEPT_ROUTES);
    expect_harmless(settings->subnets, settings->subnet_count, accepted & ACCEPT_SUBNETS);
    expect_harmless(settings->dns, settings->dns_count, accepted & ACCEPT_DNS);
    for (size_t i = 0; i < settings->address_count; i++) {
        const struct prefix *address = &settings->addresses[i];
        ck_assert(!ip_equal(&address->ip, &reserved[0]) && !ip_equal(&address->ip, &reserved[1]));
        ck_assert(accepted & ACCEPT_ROUTES || full_tunnel ||
                  !prefix_contains(address, &reserved[0]));
    }
}

/* The worker, the supervisor and the state folder must all see the same hosts. */
static void expect_rotation_to_survive(struct bytes fields)
{
    static struct rotation first, second;
    uint8_t memory[ROTATION_SIZE_MAX];
    bool present;
    if (!rotation_read(fields, &first, &present))
        return;
    struct writer writer = writer_of(memory, sizeof memory);
    rotation_write(&writer, &first);
    ck_assert(!writer.failed && rotation_read(writer_bytes(&writer), &second, &present));
    ck_assert(location_equal(&first.current.location, &second.current.location));
    ck_assert(location_equal(&first.next.location, &second.next.location));
}

/* The profile's ACCEPT_ bits with one more for a full tunnel, and then pushed settings. */
bool fuzz_settings(struct reader *input)
{
    enum { FULL_TUNNEL = 0x80 };
    static struct settings settings;
    static uint8_t memory[SETTINGS_SIZE_MAX];
    uint8_t profile = read_u8(input);
    struct bytes fields = take_rest(input);
    if (!settings_read(fields, &settings))
        return false;
    struct writer writer = writer_of(memory, sizeof memory);
    settings_write(&writer, &settings);
    ck_assert(!writer.failed && settings_read(writer_bytes(&writer), &settings));
    ck_assert(settings.mtu >= TUNNEL_MTU_MIN && settings.mtu <= TUNNEL_MTU_MAX);
    expect_rotation_to_survive(fields);
    expect_checked(&settings, profile, profile & FULL_TUNNEL);
    return true;
}

static void expect_plain(const char *text, size_t capacity)
{
    ck_assert(strnlen(text, capacity) < capacity);
    for (; *text != '\0'; text++)
        if (!isalnum((uint8_t)*text) && !strchr(" _-.,:@", *text))
            ck_abort_msg("a hook would get the byte %u", (uint8_t)*text);
}

bool fuzz_hook_event(struct reader *input)
{
    struct hook_event hook_event;
    if (!hook_event_read(take_rest(input), &hook_event))
        return false;
    ck_assert(hook_event.hook < HOOK_COUNT && cause_name(hook_event.cause));
    expect_plain(hook_event.peer, sizeof hook_event.peer);
    expect_plain(hook_event.reason, sizeof hook_event.reason);
    const struct hook_event_path *paths[] = {&hook_event.path, &hook_event.from};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        expect_plain(paths[i]->link, sizeof paths[i]->link);
        expect_plain(ip_text(&paths[i]->local.ip).text, sizeof(struct address_text));
        expect_plain(ip_text(&paths[i]->remote.ip).text, sizeof(struct address_text));
    }
    return true;
}

/* Whether the profile's second endpoint is a name, and then the addresses of its endpoints. The
 * loop never runs, so nothing comes of them. */
bool fuzz_servers(struct reader *input)
{
    static const struct config_host hosts[] = {{"203.0.113.1", .ports[TRANSPORT_UDP] = 443},
                                               {"vpn.example.org", .ports[TRANSPORT_UDP] = 443}};
    bool named = read_u8(input) & 1;
    struct worker_process worker = {.loop = ev_loop_new(EVFLAG_NOENV)};
    const struct uplink_policy policy = {0};
    struct error error;
    struct uplink_sockets *sockets = uplink_sockets_start(
        &(struct uplink_sockets_options){.worker = &worker, .policy = &policy}, &error);
    uplink_sockets_set_hosts(sockets, hosts, named ? 2 : 1);
    bool granted = uplink_sockets_set_servers(sockets, take_rest(input));

    struct ip_address listed[UPLINK_ADDRESSES_MAX], literal = prefix_from("203.0.113.1").ip;
    size_t count = granted ? uplink_sockets_list_addresses(sockets, listed) : 0;
    ck_assert(count <= SERVER_ADDRESSES_MAX);
    for (size_t i = 0; i < count; i++)
        ck_assert(named ? listed[i].version == 4 || listed[i].version == 6
                        : ip_equal(&listed[i], &literal));
    uplink_sockets_stop(sockets);
    ev_loop_destroy(worker.loop);
    return count > 0;
}
