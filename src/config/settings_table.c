/* Every setting: where it belongs, how it is read, its default and its comment. */
#include "settings_table.h"

#include "text.h"

#include "dtlsvpn/config/layers.h"

#include <assert.h>
#include <fnmatch.h>

#define BOTH_ENDS          (INI_SERVER | INI_PROFILE)
#define CONFIG(field)      offsetof(struct config, field)
#define CLIENT(field)      offsetof(struct config_client, field)
#define LAYER(field)       CONFIG(layers[0].field), sizeof(struct layer)
#define SERVER_PIN         CONFIG(server.pins[0]), sizeof(struct pin)
#define CLIENT_PIN         CLIENT(credentials.pins[0]), sizeof(struct pin)
#define ROTATED_KEY(stage) CONFIG(rotation.stage.keys[0]), sizeof(struct pin)

static const char *needs_group(const struct layer *layer)
{
    if (!layer->suite)
        return "the setting 'suites' is missing or empty";
    return layer->group ? NULL : "its key exchange has no group";
}

static const char *needs_certificates(const struct layer *layer)
{
    return layer_has_psk(layer) ? "its suite uses a pre-shared key" : NULL;
}

static const char *needs_pins(const struct layer *layer)
{
    return layer->authorities ? "its 'ca' vouches for the peer instead" : needs_certificates(layer);
}

static const char *needs_authorities(const struct layer *layer)
{
    return layer->authorities ? NULL : "it has no 'ca'";
}

static const char *needs_psk(const struct layer *layer)
{
    return layer_has_psk(layer) ? NULL : "its suite uses no pre-shared key";
}

/* clang-format off */
const struct setting settings[] = {
    {"format", INI_ANY, .required = true,
     .help = "The version of this file's format."},
    {"role", BOTH_ENDS, .required = true, .parse = value_role, CONFIG(role),
     .help = "Which end of the tunnel this is."},

    {"endpoint", INI_SERVER, .list = true, .parse = value_endpoint, CONFIG(endpoints),
     .example = "vpn.example.org",
     .help = "HOST[:PORT] at which clients reach this server, copied into each new profile."},
    {"listen", INI_SERVER, .parse = value_port, CONFIG(listen_port), .example = "4433",
     .help = "The UDP port, on every local address. By default that of the first endpoint."},
    {"tcp-port", INI_SERVER, .parse = value_tcp_port, CONFIG(tcp.port), .default_text = "off",
     .help = "The TCP port for clients whose network blocks UDP, copied into each new profile."},
    {"tcp-listen", INI_SERVER, .parse = value_tcp_listen, CONFIG(tcp_listen),
     .example = "127.0.0.1:8443",
     .help = "[ADDRESS:]PORT to listen on instead, behind a forwarded port, nginx or HAProxy."},
    {"network", INI_SERVER, .list = true, .required = true, .parse = value_network,
     CONFIG(addresses),
     .help = "The tunnel's networks. The server takes the first host address of each."},
    {"route", INI_SERVER, .list = true, .parse = value_route, CONFIG(routes),
     .example = "192.168.1.0/24",
     .help = "Networks behind the server, which every client reaches through the tunnel."},
    {"nat", INI_SERVER, .parse = value_switch, CONFIG(nat), .default_text = "off",
     .help = "Forward the clients' packets to other networks, under this host's own address."},
    {"dns", INI_SERVER, .list = true, .parse = value_dns, CONFIG(dns), .example = "10.77.0.1",
     .help = "Name servers for the clients to use."},
    {"client-to-client", INI_SERVER, .parse = value_switch, CONFIG(client_to_client),
     .default_text = "off",
     .help = "Let clients, and the subnets behind them, reach each other."},
    {"mtu", INI_SERVER, .parse = value_mtu, CONFIG(mtu), .example = "1400",
     .help = "The largest packet inside the tunnel, on the server and on every client.\n"
             "By default 1400, or as much less as the layers need on a path of 1500."},
    {"clients", INI_SERVER, .parse = value_path, CONFIG(clients_directory),
     .default_text = "clients",
     .help = "The folder that holds a file for each client."},
    {"workers", INI_SERVER, .parse = value_workers, CONFIG(workers), .default_text = "auto",
     .help = "The threads that share the clients. auto: one for every two processors."},
    {"node", INI_SERVER, .parse = value_node, CONFIG(node), .example = "1",
     .help = "This server's number in a cluster, from 1 to 255."},

    {"endpoint", INI_PROFILE, .list = true, .required = true, .parse = value_endpoint,
     CONFIG(endpoints),
     .help = "HOST[:PORT] of the server. With several, the client uses whichever answers."},
    {"tcp-port", INI_PROFILE, .parse = value_tcp_port, CONFIG(tcp.port), .example = "443",
     .help = "The server's TCP port, for networks that block UDP."},
    {"transport", INI_PROFILE, .parse = value_transport, CONFIG(transports), .default_text = "auto",
     .help = "auto: UDP where it works, and TCP elsewhere. udp or tcp: only that one."},
    {"proxy", INI_PROFILE, .secret = true, .parse = value_proxy, CONFIG(tcp),
     .example = "http://user:password@proxy.example.org:3128",
     .help = "An HTTP proxy through which all TCP connections to the server go."},
    {"sni", INI_PROFILE, .parse = value_sni, CONFIG(tcp.sni), .example = "vpn.example.org",
     .help = "The server name in TLS over TCP. By default that of the first named endpoint."},
    {"full-tunnel", INI_PROFILE, .parse = value_switch, CONFIG(full_tunnel), .default_text = "off",
     .help = "Send all IPv4 and IPv6 through the tunnel."},
    {"kill-switch", INI_PROFILE, .parse = value_kill_switch, CONFIG(kill_switch),
     .default_text = "auto",
     .help = "Let nothing leave outside the tunnel. auto: for a full tunnel, until a clean stop.\n"
             "on: from boot until 'dtlsvpn down'. off: not before it connects, or after a crash."},
    {"local-lan", INI_PROFILE, .parse = value_switch, CONFIG(exceptions.local_lan),
     .default_text = "off",
     .help = "Reach the local network directly, despite full-tunnel, kill-switch or routes."},
    {"bypass", INI_PROFILE, .list = true, .parse = value_bypass, CONFIG(exceptions),
     .example = "192.168.1.0/24, tailscale0",
     .help = "Networks and links that stay outside the tunnel and the kill switch."},
    {"inbound", INI_PROFILE, .list = true, .parse = value_inbound, CONFIG(exceptions),
     .example = "22/tcp",
     .help = "Ports that may still be called on an uplink, under a full tunnel or a kill switch."},
    {"route", INI_PROFILE, .list = true, .parse = value_own_route, CONFIG(own_routes),
     .example = "192.0.2.0/24",
     .help = "Networks to send into the tunnel, beside those that the server names."},
    {"accept", INI_PROFILE, .list = true, .one_line = true, .parse = value_accept,
     CONFIG(accepted), .example = "routes, dns",
     .help = "What the server may set beside the tunnel's addresses: routes, dns, subnets (to\n"
             "forward for), or none. By default routes and dns."},
    {"multipath", INI_PROFILE, .parse = value_multipath, CONFIG(multipath),
     .default_text = "failover",
     .help = "failover: one link at a time. bond: as many as the traffic needs, and calls on two.\n"
             "redundant: everything on all. Those two spare a metered link that has no quota."},
    {"prefer", INI_PROFILE, .list = true, .parse = value_pattern, CONFIG(prefer),
     .example = "eth* wlan*",
     .help = "Links to use first, best first. The others follow in the routing table's order."},
    {"exclude", INI_PROFILE, .list = true, .parse = value_pattern, CONFIG(exclude),
     .example = "docker*",
     .help = "Links never to use."},
    {"metered", INI_PROFILE, .list = true, .parse = value_pattern, CONFIG(metered),
     .example = "sat0",
     .help = "Links that cost money, beside phones and modems. On standby they get few heartbeats."},
    {"unmetered", INI_PROFILE, .list = true, .parse = value_pattern, CONFIG(unmetered),
     .example = "wwan0",
     .help = "Links that are not metered after all."},
    {"quota", INI_PROFILE, .list = true, .whole_lines = true, .parse = value_quota, CONFIG(quotas),
     .example = "wwan0 20GB/month",
     .help = "LINK SIZE[/day|/month]: what the tunnel may send and receive there. One to a line."},
    {"renew-keys", INI_PROFILE, .parse = value_renew_keys, CONFIG(renew_keys), .default_text = "1h",
     .help = "How often a fresh handshake replaces the traffic keys."},
    {"tcti", INI_PROFILE, .parse = value_tcti, CONFIG(tcti), .example = "device:/dev/tpmrm0",
     .help = "The TPM, for a key from 'dtlsvpn request --tpm'."},

    {"interface", BOTH_ENDS, .parse = value_interface, CONFIG(interface), .example = "dtlsvpn0",
     .help = "The name of the TUN device. By default the first free dtlsvpnN."},
    {"suites", BOTH_ENDS, .list = true, .one_line = true, .parse = value_suite, CONFIG(layers),
     .example = SUITE_DEFAULT,
     .help = "The cipher suite of each layer, outermost first; the same at both ends.\n"
             "Without it there is one layer, and 'cipher' chooses."},
    {"cipher", BOTH_ENDS, .parse = value_cipher, CONFIG(cipher), .default_text = "auto",
     .help = "auto, aes or chacha20. auto is AES-GCM on a processor with AES instructions."},
    {"post-quantum", BOTH_ENDS, .parse = value_post_quantum, CONFIG(post_quantum),
     .default_text = "auto",
     .help = "auto: the strongest keys that both ends can make. required: only ML-KEM. Or off."},
    {"post-quantum-secret", INI_PROFILE, .unlisted = true, .secret = true, .parse = value_psk,
     CONFIG(server.secret),
     .help = "Is mixed into the traffic keys. The client's file on the server has the same."},
    {"old-server", INI_PROFILE, .unlisted = true, .parse = value_switch, CONFIG(old_server),
     .default_text = "on",
     .help = "Whether to connect to an older dtlsvpn, which takes the certificate in clear."},
    {"keepalive", BOTH_ENDS, .parse = value_keepalive, CONFIG(keepalive), .default_text = "25s",
     .help = "How long the tunnel may be idle before a heartbeat is sent."},
    {"peer-timeout", BOTH_ENDS, .parse = value_peer_timeout, CONFIG(peer_timeout),
     .example = "120s",
     .help = "The silence after which a peer counts as dead. By default 120s, or four\n"
             "keepalives if that is more."},
    {"on-up", BOTH_ENDS, .parse = value_path, CONFIG(hooks[HOOK_UP]), .example = "up.sh",
     .help = "A program to run when a peer connects. Environment variables give the details."},
    {"on-down", BOTH_ENDS, .parse = value_path, CONFIG(hooks[HOOK_DOWN]), .example = "down.sh",
     .help = "A program to run when a connection ends."},
    {"on-handover", BOTH_ENDS, .parse = value_path, CONFIG(hooks[HOOK_HANDOVER]),
     .example = "handover.sh",
     .help = "A program to run when a connection moves to another path."},
    {"control-group", BOTH_ENDS, .parse = value_string, CONFIG(control_group), .example = "netdev",
     .help = "A group whose members may use the control socket, beside root."},
    {"tun-offload", BOTH_ENDS, .parse = value_switch, CONFIG(tun_offload), .default_text = "on",
     .help = "Exchange TCP with the kernel in large packets."},
    {"udp-gso", BOTH_ENDS, .parse = value_switch, CONFIG(udp_gso), .default_text = "on",
     .help = "Send many datagrams as one."},
    {"udp-gro", BOTH_ENDS, .parse = value_switch, CONFIG(udp_gro), .default_text = "on",
     .help = "Receive many datagrams as one."},

    {"group", BOTH_ENDS, .not_applicable = needs_group, .parse = value_group, LAYER(group),
     .example = "X25519",
     .help = "The group of the key exchange; the same at both ends."},
    {"certificate", BOTH_ENDS, .not_applicable = needs_certificates, .example = "certificate.pem",
     .help = "A file to use instead of the certificate and the chain below."},
    {"key", BOTH_ENDS, .not_applicable = needs_certificates, .example = "key.pem",
     .help = "A file to use instead of the private key below."},
    {"key-passphrase-file", BOTH_ENDS, .not_applicable = needs_certificates,
     .example = "key.passphrase",
     .help = "A file that holds the passphrase of those two, if they are encrypted."},
    {"ca", INI_SERVER, .not_applicable = needs_certificates, .parse = value_authorities,
     LAYER(authorities), .example = "ca.pem",
     .help = "A file of authorities. Clients are then known by their certified names."},
    {"ca", INI_PROFILE, .not_applicable = needs_certificates, .parse = value_authorities,
     LAYER(authorities), .example = "ca.pem",
     .help = "A file of authorities that vouch for the server, in place of its fingerprint;\n"
             "or 'inline' for the trusted certificates below."},
    {"crl", INI_SERVER, .not_applicable = needs_authorities, .parse = value_path,
     CONFIG(crl_files[0]), sizeof(char *), .example = "crl.pem",
     .help = "A file of those authorities' revocation lists. A running server follows both files."},
    {"crl", INI_PROFILE, .not_applicable = needs_authorities, .parse = value_path,
     CONFIG(crl_files[0]), sizeof(char *), .example = "crl.pem",
     .help = "A file of those authorities' revocation lists, beside the ones that the server sends."},
    {"server-name", INI_PROFILE, .not_applicable = needs_authorities, .parse = value_server_name,
     LAYER(server_name), .example = "vpn.example.org",
     .help = "The name in the server's certificate. By default the first endpoint's host."},
    {"server-key", INI_PROFILE, .required = true, .not_applicable = needs_pins, .parse = value_pin,
     SERVER_PIN,
     .help = "The fingerprint of the server's public key. No other server is accepted."},
    {"psk", INI_PROFILE, .required = true, .secret = true, .not_applicable = needs_psk,
     .parse = value_psk, SERVER_PIN,
     .help = "The secret key that this client shares with the server."},

    {"psk-salt", BOTH_ENDS, .unlisted = true, .secret = true, .not_applicable = needs_psk,
     .parse = value_psk, ROTATED_KEY(current),
     .help = "Is mixed into the pre-shared key, since 'dtlsvpn rotate'."},
    {"next-psk-salt", INI_SERVER, .unlisted = true, .secret = true, .not_applicable = needs_psk,
     .parse = value_psk, ROTATED_KEY(next),
     .help = "Takes the place of 'psk-salt' at 'dtlsvpn rotate --finish'."},
    {"next-server-key", INI_SERVER, .unlisted = true, .not_applicable = needs_certificates,
     .parse = value_pin, ROTATED_KEY(next),
     .help = "The fingerprint of the key that 'dtlsvpn rotate --finish' switches to."},
    {"next-certificate", INI_SERVER, .unlisted = true, .not_applicable = needs_certificates,
     .help = "Takes the place of 'certificate' at 'dtlsvpn rotate --finish'."},
    {"next-key", INI_SERVER, .unlisted = true, .not_applicable = needs_certificates,
     .help = "Takes the place of 'key' at 'dtlsvpn rotate --finish'."},
    {"next-endpoint", INI_SERVER, .unlisted = true, .list = true, .parse = value_next_endpoint,
     CONFIG(rotation.next.location),
     .help = "Takes the place of 'endpoint' at 'dtlsvpn rotate --finish'."},
    {"next-tcp-port", INI_SERVER, .unlisted = true, .parse = value_port,
     CONFIG(rotation.next.location.tcp_port),
     .help = "Takes the place of 'tcp-port' at 'dtlsvpn rotate --finish'."},

    {"public-key", INI_CLIENT, .required = true, .not_applicable = needs_pins, .parse = value_pin,
     CLIENT_PIN,
     .help = "The fingerprint of the client's public key."},
    {"subject", INI_CLIENT, .not_applicable = needs_authorities, .parse = value_subject, CLIENT_PIN,
     .example = "\"CN=Field Laptop,O=Firm\"",
     .help = "The whole subject of its certificate. Without it, the common name must be its name."},
    {"psk", INI_CLIENT, .required = true, .secret = true, .not_applicable = needs_psk,
     .parse = value_psk, CLIENT_PIN,
     .help = "The secret key that the client shares with the server."},
    {"post-quantum-secret", INI_CLIENT, .unlisted = true, .secret = true, .parse = value_psk,
     CLIENT(credentials.secret),
     .help = "Is mixed into the traffic keys. The client's profile has the same."},
    {"address", INI_CLIENT, .list = true, .required = true, .parse = value_address,
     CLIENT(addresses),
     .help = "Its addresses in the tunnel's networks."},
    {"subnet", INI_CLIENT, .list = true, .parse = value_subnet, CLIENT(subnets),
     .example = "192.168.2.0/24",
     .help = "Networks behind the client."},
    {"route", INI_CLIENT, .list = true, .parse = value_route, CLIENT(routes),
     .example = "192.168.3.0/24",
     .help = "Networks that it reaches through the tunnel, beside those for every client."},
    {"allow", INI_CLIENT, .list = true, .one_line = true, .never_empty = true,
     .parse = value_allow, CLIENT(access), .example = "routes",
     .help = "What the server lets it reach: routes, internet, any, none, or\n"
             "CIDR[:PORT[-PORT]][/tcp|/udp]. Without this line, it may reach anything."},
    {"rate", INI_CLIENT, .parse = value_rate, CLIENT(access.rate), .example = "20Mbit",
     .help = "The most that it may send, and the most that it may receive, in a second."},
    {"expires", INI_CLIENT, .parse = value_date, CLIENT(access.expires),
     .example = "2030-12-31",
     .help = "When it is shut out: at the start of that day in UTC, or as in 2030-12-31T17:00Z."},
    {"issued-from", INI_CLIENT, .parse = value_date, CLIENT(credentials.issued_from),
     .example = "2030-12-31",
     .help = "With a CA: a certificate for this name that begins earlier counts as revoked."},
    {"full-tunnel", INI_CLIENT, .parse = value_switch, CLIENT(full_tunnel), .default_text = "off",
     .help = "Whether 'dtlsvpn add --replace' makes it a profile with a full tunnel."},
    {0},
};
/* clang-format on */

#define PREFIX_SIZE strlen("layer1-")

struct ini_key ini_key(const char *key, size_t layer)
{
    assert(layer < LAYERS_MAX);
    struct ini_key out;
    if (layer == 0)
        snprintf(out.text, sizeof out.text, "%s", key);
    else
        snprintf(out.text, sizeof out.text, "layer%zu-%s", layer + 1, key);
    return out;
}

const char *setting_bare_key(const char *key)
{
    return fnmatch("layer[0-9]-*", key, 0) == 0 ? key + PREFIX_SIZE : key;
}

const struct setting *setting_find(const char *key, unsigned kinds)
{
    const char *bare = setting_bare_key(key);
    for (const struct setting *setting = settings; setting->key; setting++) {
        if ((setting->kinds & kinds) &&
            strcmp(setting->key, setting->not_applicable ? bare : key) == 0)
            return setting;
    }
    return NULL;
}

struct ini_key setting_nearest(const char *key, enum ini_kind kind)
{
    struct nearest nearest = {.typed = setting_bare_key(key)};
    for (const struct setting *setting = settings; setting->key; setting++) {
        if (setting->kinds & kind)
            nearest_consider(&nearest, setting->key);
    }
    int prefix_size =
        setting_find(nearest.word, kind)->not_applicable ? (int)(nearest.typed - key) : 0;
    struct ini_key out;
    snprintf(out.text, sizeof out.text, "%.*s%s", prefix_size, key, nearest.word);
    return out;
}
