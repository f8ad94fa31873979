/* Every setting: where it belongs, how it is read, its default and its comment. */
#include "setting.h"

#include <limits.h>

#define BOTH_ENDS     (SHEET_SERVER | SHEET_PROFILE)
#define CONFIG(field) offsetof(struct config, field)
#define CLIENT(field) offsetof(struct config_client, field)

enum { KEY_LENGTH_MAX = 32 };

/* clang-format off */
const struct setting settings[] = {
    {"format", SHEET_ANY, .required = true,
     .help = "The version of this file's format."},
    {"role", BOTH_ENDS, .required = true, .parse = value_role, CONFIG(role),
     .help = "Which end of the tunnel this is."},

    {"endpoint", SHEET_SERVER, .list = true, .parse = value_endpoint, CONFIG(endpoints),
     .example = "vpn.example.org",
     .help = "HOST[:PORT] at which clients reach this server, copied into each new profile."},
    {"listen", SHEET_SERVER, .parse = value_port, CONFIG(listen_port), .example = "4433",
     .help = "The UDP port, on every local address. By default that of the first endpoint."},
    {"network", SHEET_SERVER, .list = true, .required = true, .parse = value_network,
     CONFIG(addresses),
     .help = "The tunnel's networks. The server takes the first host address of each."},
    {"route", SHEET_SERVER, .list = true, .parse = value_route, CONFIG(routes),
     .example = "192.168.1.0/24",
     .help = "Networks behind the server, which every client reaches through the tunnel."},
    {"mtu", SHEET_SERVER, .parse = value_mtu, CONFIG(mtu), .fallback = "1400",
     .help = "The largest packet inside the tunnel, on the server and on every client."},
    {"clients", SHEET_SERVER, .parse = value_string, CONFIG(clients_directory),
     .fallback = "clients",
     .help = "The folder that holds a file for each client."},

    {"endpoint", SHEET_PROFILE, .list = true, .required = true, .parse = value_endpoint,
     CONFIG(endpoints),
     .help = "HOST[:PORT] of the server. With several, the client uses whichever answers."},
    {"server-key", SHEET_PROFILE, .required = true, .parse = value_pin, CONFIG(server.pins[0]),
     .help = "The fingerprint of the server's public key. No other server is accepted."},
    {"prefer", SHEET_PROFILE, .list = true, .parse = value_pattern, CONFIG(prefer),
     .example = "eth* wlan*",
     .help = "Links to use first, best first. The others follow in the routing table's order."},
    {"exclude", SHEET_PROFILE, .list = true, .parse = value_pattern, CONFIG(exclude),
     .example = "docker*",
     .help = "Links never to use."},
    {"metered", SHEET_PROFILE, .list = true, .parse = value_pattern, CONFIG(metered),
     .example = "usb*",
     .help = "Links that cost money, beside mobile broadband. On standby they are seldom probed."},
    {"unmetered", SHEET_PROFILE, .list = true, .parse = value_pattern, CONFIG(unmetered),
     .example = "wwan0",
     .help = "Links that are not metered after all."},
    {"renew-keys", SHEET_PROFILE, .parse = value_renew_keys, CONFIG(renew_keys), .fallback = "1h",
     .help = "How often a fresh handshake replaces the traffic keys."},

    {"interface", BOTH_ENDS, .parse = value_interface, CONFIG(interface), .example = "dtlsvpn0",
     .help = "The name of the TUN device. By default the first free dtlsvpnN."},
    {"cipher", BOTH_ENDS, .parse = value_cipher, CONFIG(cipher), .fallback = "auto",
     .help = "auto, aes or chacha20. auto is AES-GCM on a processor with AES instructions."},
    {"keepalive", BOTH_ENDS, .parse = value_keepalive, CONFIG(keepalive), .fallback = "25s",
     .help = "How long the tunnel may be idle before a heartbeat is sent."},
    {"peer-timeout", BOTH_ENDS, .parse = value_peer_timeout, CONFIG(peer_timeout),
     .example = "120s",
     .help = "The silence after which a peer counts as dead. By default 120s, or four\n"
             "keepalives if that is more."},
    {"tun-offload", BOTH_ENDS, .parse = value_switch, CONFIG(tun_offload), .fallback = "on",
     .help = "Exchange TCP with the kernel in large packets."},
    {"udp-gso", BOTH_ENDS, .parse = value_switch, CONFIG(udp_gso), .fallback = "on",
     .help = "Send many datagrams as one."},
    {"udp-gro", BOTH_ENDS, .parse = value_switch, CONFIG(udp_gro), .fallback = "on",
     .help = "Receive many datagrams as one."},
    {"certificate", BOTH_ENDS, .example = "certificate.pem",
     .help = "A PEM file to use instead of the certificate below."},
    {"key", BOTH_ENDS, .example = "key.pem",
     .help = "A PEM file to use instead of the private key below."},

    {"public-key", SHEET_CLIENT, .required = true, .parse = value_pin, CLIENT(credentials.pins[0]),
     .help = "The fingerprint of the client's public key."},
    {"address", SHEET_CLIENT, .list = true, .required = true, .parse = value_address,
     CLIENT(addresses),
     .help = "Its addresses in the tunnel's networks."},
    {"subnet", SHEET_CLIENT, .list = true, .parse = value_subnet, CLIENT(subnets),
     .example = "192.168.2.0/24",
     .help = "Networks behind the client."},
    {"route", SHEET_CLIENT, .list = true, .parse = value_route, CLIENT(routes),
     .example = "192.168.3.0/24",
     .help = "Networks that it reaches through the tunnel, beside those for every client."},
    {0},
};
/* clang-format on */

const struct setting *setting_find(const char *key, unsigned kinds)
{
    for (const struct setting *setting = settings; setting->key; setting++) {
        if ((setting->kinds & kinds) && strcmp(setting->key, key) == 0)
            return setting;
    }
    return NULL;
}

/* Levenshtein's, one row of the matrix at a time. */
static unsigned edit_distance(const char *typed, const char *key)
{
    size_t size = strnlen(key, KEY_LENGTH_MAX);
    unsigned row[KEY_LENGTH_MAX + 1];
    for (unsigned i = 0; i < COUNT_OF(row); i++)
        row[i] = i;
    for (; *typed != '\0'; typed++) {
        unsigned diagonal = row[0]++;
        for (size_t i = 1; i <= size; i++) {
            unsigned replaced = diagonal + (*typed != key[i - 1]);
            unsigned inserted = MIN(row[i], row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = MIN(replaced, inserted);
        }
    }
    return row[size];
}

const char *setting_nearest(const char *key, enum sheet_kind kind)
{
    const char *nearest = settings[0].key;
    unsigned least = UINT_MAX;
    for (const struct setting *setting = settings; setting->key; setting++) {
        unsigned distance = edit_distance(key, setting->key);
        if ((setting->kinds & kind) && distance < least) {
            nearest = setting->key;
            least = distance;
        }
    }
    return nearest;
}
