/* Uses sd-bus. Only the coming of a signal matters, never what it says. */
#include "nm_client.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/time.h"
#include "dtlsvpn/host/process/process_network.h"

#include <dlfcn.h>
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <systemd/sd-bus.h>

#define CALL_TIMEOUT (5 * SECOND)

#define NM        "org.freedesktop.NetworkManager"
#define NM_DEVICE NM ".Device"
#define NM_PATH   "/org/freedesktop/NetworkManager"

/* The first four arguments of a call. */
#define THE_BUS(client)                                                                            \
    (client)->bus, "org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus"
#define THE_MANAGER(client) (client)->bus, (client)->owner, NM_PATH, NM

enum { RELOAD_FILES = 1 /* and not the DNS */, SIGNALS_AT_ONCE = 1000 };

static const char *const matches[] = {
    "type=signal,sender=org.freedesktop.DBus,member=NameOwnerChanged,arg0=" NM,
    "type=signal,sender=" NM ",member=PropertiesChanged,arg0=" NM,
    "type=signal,sender=" NM ",member=PropertiesChanged,arg0=" NM_DEVICE,
};

/* clang-format off */
#define FUNCTIONS(EACH) \
    EACH(add_match) EACH(call_method) EACH(call_method_async) EACH(close_unref) EACH(get_fd) \
    EACH(get_property_string) EACH(get_property_trivial) EACH(message_enter_container) \
    EACH(message_read) EACH(message_unref) EACH(open_system) EACH(process) \
    EACH(set_method_call_timeout)
/* clang-format on */

static struct functions {
#define DECLARE(name) __typeof__(sd_bus_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    FUNCTIONS(DECLARE)
} sd;

bool nm_client_load(struct error *error)
{
#define LOCATE(name) {"sd_bus_" #name, &sd.name},
    static const struct {
        const char *name;
        void *pointer;
    } functions[] = {FUNCTIONS(LOCATE)};

    void *library = dlopen("libsystemd.so.0", RTLD_LAZY);
    void *function = library;
    for (size_t i = 0; function && i < COUNT_OF(functions); i++) {
        function = dlsym(library, functions[i].name);
        memcpy(functions[i].pointer, &function, sizeof function);
    }
    return function || fail(error, "%s", dlerror());
}

static void free_message(sd_bus_message **message)
{
    sd.message_unref(*message);
}

#define MESSAGE __attribute__((cleanup(free_message))) sd_bus_message

void nm_client_close(struct nm_client *client)
{
    client->bus = sd.close_unref(client->bus);
}

static bool connect_to_bus(struct nm_client *client)
{
    bool connected = sd.open_system(&client->bus) >= 0 &&
                     sd.set_method_call_timeout(client->bus, CALL_TIMEOUT) >= 0;
    for (size_t i = 0; connected && i < COUNT_OF(matches); i++)
        connected = sd.add_match(client->bus, NULL, matches[i], NULL, NULL) >= 0;
    if (!connected)
        nm_client_close(client);
    return connected;
}

/* In a container that is given the host's bus, the bus's process IDs are other processes'. */
static bool sees_the_bus_processes(const struct nm_client *client)
{
    struct ucred peer;
    return getsockopt(sd.get_fd(client->bus), SOL_SOCKET, SO_PEERCRED, &peer,
                      &(socklen_t){sizeof peer}) == 0 &&
           peer.pid != 0;
}

enum nm_place nm_client_find(struct nm_client *client)
{
    if (!client->bus && !connect_to_bus(client))
        return NM_UNKNOWN;
    MESSAGE *name = NULL;
    int result = sd.call_method(THE_BUS(client), "GetNameOwner", NULL, &name, "s", NM);
    const char *owner;
    if (result < 0 || sd.message_read(name, "s", &owner) <= 0)
        return result == -ENXIO ? NM_ABSENT : NM_UNKNOWN;
    snprintf(client->owner, sizeof client->owner, "%s", owner);

    MESSAGE *process = NULL;
    uint32_t pid;
    if (sd.call_method(THE_BUS(client), "GetConnectionUnixProcessID", NULL, &process, "s", owner) <
            0 ||
        sd.message_read(process, "u", &pid) <= 0)
        return NM_UNKNOWN;
    client->pid = (pid_t)pid;
    enum process_network network =
        sees_the_bus_processes(client) ? process_network(client->pid) : NETWORK_OTHER;
    return network == NETWORK_SAME ? NM_HERE : network == NETWORK_OTHER ? NM_ELSEWHERE : NM_UNKNOWN;
}

static bool read_boolean(const struct nm_client *client, const char *property, bool *value)
{
    int number;
    if (sd.get_property_trivial(THE_MANAGER(client), property, NULL, 'b', &number) < 0)
        return false;
    *value = number != 0;
    return true;
}

/* A guess of "no" is only NetworkManager's default, and takes no room. */
static void set_flag(struct network_manager_view *view, struct metered_flag flag)
{
    size_t at = 0;
    while (at < view->flag_count && view->flags[at].index != flag.index)
        at++;
    if (at < view->flag_count)
        view->flags[at] = flag;
    else if (flag.metered != NM_METERED_GUESS_NO && at < METERED_FLAGS_MAX)
        view->flags[view->flag_count++] = flag;
}

/* A modem's Interface is its control port, and its IpInterface the link. A device that has just
 * gone is no failure. */
static bool read_device(const struct nm_client *client, const char *path,
                        struct network_manager_view *view)
{
    uint32_t metered;
    int result = sd.get_property_trivial(client->bus, client->owner, path, NM_DEVICE, "Metered",
                                         NULL, 'u', &metered);
    if (result < 0 || metered == NM_METERED_UNKNOWN || metered > NM_METERED_GUESS_NO)
        return result != -ETIMEDOUT;
    char *link = NULL;
    result = sd.get_property_string(client->bus, client->owner, path, NM_DEVICE, "IpInterface",
                                    NULL, &link);
    unsigned index = result >= 0 ? if_nametoindex(link) : 0;
    free(link);
    if (index != 0)
        set_flag(view, (struct metered_flag){index, (enum nm_metered)metered});
    return result != -ETIMEDOUT;
}

/* Links stay up through a restart of NetworkManager, which at first knows none of their flags. The
 * last call shows that it has not ended meanwhile. */
bool nm_client_read(struct nm_client *client, struct network_manager_view *view, bool *check_is_on)
{
    bool starting;
    MESSAGE *devices = NULL;
    if (!read_boolean(client, "Startup", &starting) ||
        sd.call_method(THE_MANAGER(client), "GetDevices", NULL, &devices, "") < 0 ||
        sd.message_enter_container(devices, 'a', "o") <= 0)
        return false;
    struct network_manager_view fresh = starting ? *view : (struct network_manager_view){0};
    for (const char *path; sd.message_read(devices, "o", &path) > 0;)
        if (!read_device(client, path, &fresh))
            return false;
    if (!read_boolean(client, "ConnectivityCheckEnabled", check_is_on))
        return false;
    memcpy(view->flags, fresh.flags, sizeof fresh.flags);
    view->flag_count = fresh.flag_count;
    return true;
}

bool nm_client_reload(struct nm_client *client)
{
    int result = sd.call_method(THE_MANAGER(client), "Reload", NULL, NULL, "u", RELOAD_FILES);
    bool refused = result == -EACCES || result == -EIO; /* by the bus, or by NetworkManager */
    if (refused)
        log_line("warning: NetworkManager refuses to read its settings again");
    return result >= 0 || refused;
}

/* The answer can take half a minute, and is of no use. But NetworkManager refuses a caller that has
 * left the bus, so this waits for the answer to a later call. */
bool nm_client_check(struct nm_client *client)
{
    return sd.call_method_async(client->bus, NULL, client->owner, NM_PATH, NM, "CheckConnectivity",
                                NULL, NULL, "") >= 0 &&
           read_boolean(client, "Startup", &(bool){false});
}

bool nm_client_take_signals(struct nm_client *client, int *fd)
{
    int result = 0, count = 0;
    while (client->bus && count < SIGNALS_AT_ONCE && (result = sd.process(client->bus, NULL)) > 0)
        count++;
    if (result < 0)
        nm_client_close(client);
    *fd = client->bus ? sd.get_fd(client->bus) : -1;
    return count > 0 || result < 0;
}
