/* `dtlsvpn init`: makes a server's folder, keys and settings. */
#include "command.h"
#include "files.h"
#include "keys.h"
#include "preset.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/host/io/folder.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/random.h>
#include <unistd.h>

#define DEFAULT_IPV4_NETWORK "10.77.0.0/16"

enum { ULA_GLOBAL_ID_SIZE = 5, HTTPS_PORT = 443 };

static const char heading[] = "# A dtlsvpn server; see dtlsvpn.conf(5). Keep this file private.\n";

static bool add_default_networks(struct ini *ini, struct error *error)
{
    /* RFC 4193, 3.2 */
    struct prefix ula = {{.bytes = {0xfd}, .version = 6}, 64};
    if (getentropy(ula.ip.bytes + 1, ULA_GLOBAL_ID_SIZE) < 0)
        return fail(error, "cannot get random bytes: %m");
    return ini_add(ini, "network", DEFAULT_IPV4_NETWORK, error) &&
           ini_add(ini, "network", prefix_text(&ula).text, error);
}

/* --tcp, or else the same ports as for UDP: the one that clients call, and that of --listen. */
static bool add_tcp_port(struct ini *ini, struct error *error)
{
    const struct entry *given = ini_find(ini, "tcp", NULL);
    struct host_port first;
    unsigned long number;
    char port[sizeof "65535"] = "off";
    if (given && ini_find(ini, "tcp", given))
        return fail_usage(error, "--tcp is given twice");
    if (given && parse_number(given->value, 1, UINT16_MAX, &number))
        snprintf(port, sizeof port, "%u", (uint16_t)number);
    else if (given && strcasecmp(given->value, "off") != 0)
        return fail_usage(error, "--tcp must be off, or a port from 1 to %d", UINT16_MAX);
    else if (!given && parse_endpoint(ini_find(ini, "endpoint", NULL)->value, &first, error))
        snprintf(port, sizeof port, "%u", first.port);
    const struct entry *listen = given ? NULL : ini_find(ini, "listen", NULL);
    if (listen && !ini_add(ini, "tcp-listen", listen->value, error))
        return false;
    ini_remove(ini, "tcp");
    return ini_add(ini, "tcp-port", port, error);
}

static bool complete_ini(struct ini *ini, struct error *error)
{
    if (!ini_find(ini, "endpoint", NULL))
        return fail_usage(error, "init needs --endpoint HOST[:PORT], the name or address at which "
                                 "clients reach this server");
    return (ini_find(ini, "network", NULL) || add_default_networks(ini, error)) &&
           add_tcp_port(ini, error) && ini_add(ini, "format", INI_FORMAT, error) &&
           ini_add(ini, "role", "server", error);
}

static bool make_keys(struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        struct layer *layer = &config->layers[i];
        if (!layer_has_psk(layer) && !layer->identity.key && !keys_make(layer, i, error))
            return false;
    }
    return true;
}

static void print_ports(const struct config *config)
{
    uint16_t tcp_port = config->tcp.port;
    fprintf(stderr, "  1. Let UDP port %u ", config->listen_port);
    if (tcp_port != 0)
        fprintf(stderr, "and TCP port %u ", config->tcp_listen.port);
    fputs("in through the firewall.\n", stderr);
    if (tcp_port != 0 && tcp_port != HTTPS_PORT)
        fputs("     TCP is for networks that block UDP. Strict ones, and most proxies, pass only "
              "port 443:\n     for clients that travel, set 'tcp-port = 443' now (init --tcp "
              "443).\n",
              stderr);
}

static void print_next_steps(const char *directory, const char *file, const struct config *config)
{
    bool usual = strcmp(directory, CONFIG_DEFAULT_DIRECTORY) == 0;
    fputs("Wrote ", stderr);
    output_text(file, stderr);
    fputs(". The server's tunnel addresses:", stderr);
    for (size_t i = 0; i < config->addresses.count; i++)
        fprintf(stderr, " %s", prefix_text(&config->addresses.items[i]).text);
    bool certified = config->layers[0].authorities != NULL;
    fputs("\nNext:\n", stderr);
    print_ports(config);
    fprintf(stderr, "  2. %s  dtlsvpn add NAME%s%s",
            certified ? "Register each client:          " : "Make a profile for each client:",
            certified ? " --request FILE" : "",
            config->nat && config->dns_count > 0 ? " --full-tunnel" : "");
    files_print_dir_option(directory);
    if (certified)
        fprintf(stderr,
                "\n     The CA signs the same FILE, which the device makes with:\n"
                "                                      dtlsvpn request NAME%s",
                layers_option(config).text);
    fputs("\n  3. Start the server:                sudo dtlsvpnd", stderr);
    if (!usual) {
        fputc(' ', stderr);
        output_shell_word(file, stderr);
    }
    fputc('\n', stderr);
}

static bool create_server(const char *directory, const struct ini *ini, struct config *config,
                          struct error *error)
{
    struct path file, clients;
    if (!files_path(&file, directory, "server.conf", error) ||
        !files_path(&clients, directory, config->clients_directory, error))
        return false;
    if (access(file.text, F_OK) == 0)
        return fail(error, "%s exists, and is never overwritten; edit it, or give another --dir",
                    file.text);

    struct content content = {heading, INI_SERVER, ini, config, NULL};
    if (!make_keys(config, error) || !folder_make(directory, FILES_FOLDER_MODE, error) ||
        !folder_make(clients.text, FILES_FOLDER_MODE, error) ||
        !files_create(file.text, &content, error))
        return false;
    if (!layers_print(config, stdout, error) || !output_flush(error))
        return false;
    print_next_steps(directory, file.text, config);
    return true;
}

bool command_init(struct arguments *arguments, struct error *error)
{
    struct ini *ini = &arguments->settings;
    struct config *config = calloc(1, sizeof *config);
    if (!config)
        return fail(error, "out of memory");
    bool done = complete_ini(ini, error) &&
                preset_expand(ini, arguments->layers, arguments->suites, error) &&
                ini_apply(ini, config, error) && keys_load_certified(arguments, config, error) &&
                ini_set_layers(ini, config, error) &&
                create_server(arguments->directory, ini, config, error);
    config_free(config);
    return done;
}
