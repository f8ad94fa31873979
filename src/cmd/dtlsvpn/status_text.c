/* Lays out peers, layers, paths and drops. */
#include "status_text.h"

#include "status_quotas.h"

#include "dtlsvpn/base/output.h"

#include <string.h>

enum { KIBI = 1024, PERCENT = 100 };

static const char *text_of(const json_t *object, const char *field)
{
    return field_text(object, field, "-");
}

static struct figure figure_of(const json_t *object, const char *field, double scale, int decimals,
                               const char *unit)
{
    struct figure figure = {"-"};
    const json_t *number = json_object_get(object, field);
    if (json_is_number(number))
        snprintf(figure.text, sizeof figure.text, "%.*f%s", decimals,
                 json_number_value(number) * scale, unit);
    return figure;
}

static struct figure count_of(const json_t *object, const char *field)
{
    return figure_of(object, field, 1, 0, "");
}

static struct figure seconds_of(const json_t *object, const char *field_ms)
{
    bool whole = json_integer_value(json_object_get(object, field_ms)) % 1000 == 0;
    return figure_of(object, field_ms, 1e-3, !whole, " s");
}

static struct figure size_of(const json_t *object, const char *field)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB"};
    double size = json_number_value(json_object_get(object, field));
    double scale = 1;
    size_t unit = 0;
    for (; size * scale >= KIBI && unit + 1 < COUNT_OF(units); unit++)
        scale /= KIBI;
    return figure_of(object, field, scale, unit > 0, units[unit]);
}

static void print_field(const char *before, const json_t *object, const char *field, FILE *out)
{
    fputs(before, out);
    output_text(text_of(object, field), out);
}

/* A server does not know its clients' links. */
static bool has_links(const json_t *paths)
{
    return field_text(json_array_get(paths, 0), "interface", NULL);
}

static struct figure link_of(const json_t *path)
{
    struct figure link;
    snprintf(link.text, sizeof link.text, "%.32s%s", text_of(path, "interface"),
             json_is_true(json_object_get(path, "metered")) ? " (metered)" : "");
    return link;
}

/* UDP goes without saying. */
static const char *remote_of(const json_t *path, char *text, size_t size)
{
    snprintf(text, size, "%s%s", text_of(path, "remote"),
             field_is(path, "transport", "tcp") ? " (TCP)" : "");
    return text;
}

static void path_rows(struct table *table, const void *paths)
{
    size_t first = has_links(paths) ? 0 : 1;
    const char *heading[] = {"LINK", "STATE", "RTT",    "LOSS",
                             "MTU",  "LOCAL", "REMOTE", has_links(paths) ? "KEEPALIVE" : NULL,
                             NULL};
    table_row(table, heading + first);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        struct figure link = link_of(path);
        struct figure rtt = figure_of(path, "rtt_ms", 1, 1, " ms");
        struct figure loss = figure_of(path, "loss", PERCENT, 1, "%");
        struct figure mtu = count_of(path, "mtu");
        char remote[80];
        struct figure keepalive = seconds_of(path, "keepalive_ms");
        const char *cells[] = {link.text,
                               text_of(path, "state"),
                               rtt.text,
                               loss.text,
                               mtu.text,
                               text_of(path, "local"),
                               remote_of(path, remote, sizeof remote),
                               has_links(paths) ? keepalive.text : NULL,
                               NULL};
        table_row(table, cells + first);
    }
}

/* Heartbeats alone measure no capacity, and would only fill the screen with dashes. */
static bool is_measured(const json_t *path)
{
    return json_is_number(json_object_get(path, "capacity_mbit")) ||
           json_is_number(json_object_get(path, "rx_capacity_mbit")) ||
           json_is_number(json_object_get(path, "queue_ms")) ||
           field_number(path, "retransmitted") > 0 || field_number(path, "copies") > 0;
}

static bool any_is_measured(const json_t *paths)
{
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (is_measured(json_array_get(paths, i)))
            return true;
    return false;
}

/* The first table has the states. */
static void load_rows(struct table *table, const void *peer)
{
    const json_t *paths = json_object_get(peer, "paths");
    bool with_copies = peer_is_multipath(peer);
    table_row(table, (const char *[]){has_links(paths) ? "LINK" : "REMOTE", "QUEUE", "MBIT/S OUT",
                                      "MBIT/S IN", "SENT", "RECEIVED", "RESENT",
                                      with_copies ? "COPIES" : NULL, NULL});
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        struct figure queue = figure_of(path, "queue_ms", 1, 1, " ms");
        struct figure out = figure_of(path, "capacity_mbit", 1, 2, "");
        struct figure in = figure_of(path, "rx_capacity_mbit", 1, 2, "");
        struct figure sent = size_of(path, "tx_bytes");
        struct figure received = size_of(path, "rx_bytes");
        struct figure resent = count_of(path, "retransmitted");
        struct figure copies = count_of(path, "copies");
        table_row(table, (const char *[]){text_of(path, has_links(paths) ? "interface" : "remote"),
                                          queue.text, out.text, in.text, sent.text, received.text,
                                          resent.text, with_copies ? copies.text : NULL, NULL});
    }
}

static void print_mode(const char *before, const json_t *peer, FILE *out)
{
    const json_t *paths = json_object_get(peer, "paths");
    size_t active = count_in_state(paths, "active");
    print_field(before, peer, "multipath", out);
    fprintf(out, ", %zu active path%s", active, active == 1 ? "" : "s");
}

static void print_metered(const json_t *paths, FILE *out)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        size_t first = 0;
        while (first < i &&
               !field_is(json_array_get(paths, first), "interface", text_of(path, "interface")))
            first++;
        if (first == i && field_text(path, "metered_reason", NULL)) {
            print_field("\n  metered  ", path, "interface", out);
            print_field(": ", path, "metered_reason", out);
        }
    }
}

static void print_peer(const json_t *peer, FILE *out)
{
    const json_t *addresses = json_object_get(peer, "addresses");
    const json_t *layers = json_object_get(peer, "layers");
    const json_t *paths = json_object_get(peer, "paths");

    print_field("", peer, "name", out);
    print_field(": ", peer, "state", out);
    for (size_t i = 0; i < json_array_size(addresses); i++) {
        const char *address = json_string_value(json_array_get(addresses, i));
        fputs(i == 0 ? ", at " : " ", out);
        output_text(address ? address : "-", out);
    }
    if (json_is_string(json_object_get(peer, "problem")))
        print_field("\n  problem  ", peer, "problem", out);
    if (json_is_integer(json_object_get(peer, "connected_since")))
        fprintf(out, "\n  since    %s UTC", field_time(peer, "connected_since").text);
    else if (json_is_integer(json_object_get(peer, "last_seen")))
        fprintf(out, "\n  seen     %s UTC", field_time(peer, "last_seen").text);
    if (peer_is_multipath(peer))
        print_mode("\n  mode     ", peer, out);
    if (json_is_integer(json_object_get(peer, "node")))
        fprintf(out, "\n  node     %.0f of a cluster", field_number(peer, "node"));
    if (json_is_number(json_object_get(peer, "rate_mbit")))
        fprintf(out, "\n  rate     at most %g Mbit/s each way", field_number(peer, "rate_mbit"));
    print_metered(paths, out);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        fprintf(out, "\n  layer %zu", i + 1);
        print_field(field_is(json_array_get(layers, i), "library", "gnutls") ? "  gnutls:" : "  ",
                    json_array_get(layers, i), "suite", out);
        print_field(", ", json_array_get(layers, i), "group", out);
    }
    if (json_array_size(layers) > 0)
        fputs(field_is(peer, "post_quantum", "ml-kem-768")
                  ? "\n  keys     post-quantum, by ML-KEM-768 with X25519"
              : field_is(peer, "post_quantum", "psk")
                  ? "\n  keys     post-quantum, by a stored secret"
                  : "\n  keys     not post-quantum",
              out);
    if (json_number_value(json_object_get(peer, "handshakes")) > 0)
        fprintf(out, "\n  traffic  %s received, %s sent\n  so far   handshakes %s, handovers %s",
                size_of(peer, "rx_bytes").text, size_of(peer, "tx_bytes").text,
                count_of(peer, "handshakes").text, count_of(peer, "handovers").text);
    if (json_number_value(json_object_get(peer, "refused")) > 0)
        fprintf(out, "\n  refused  %s packets that its 'allow' does not cover",
                count_of(peer, "refused").text);
    fputc('\n', out);
    if (json_array_size(paths) > 0)
        table_print(out, "  ", path_rows, paths);
    if (any_is_measured(paths))
        table_print(out, "  ", load_rows, peer);
}

static void print_drops(json_t *drops, FILE *out)
{
    size_t shown = 0;
    const char *name;
    json_t *count;
    json_object_foreach (drops, name, count) {
        if (json_number_value(count) <= 0)
            continue;
        fputs(shown++ == 0 ? "dropped: " : ", ", out);
        output_text(name, out);
        fprintf(out, " %s", count_of(drops, name).text);
    }
    if (shown > 0)
        fputc('\n', out);
}

static void print_nat64(const json_t *prefixes, FILE *out)
{
    for (size_t i = 0; i < json_array_size(prefixes); i++) {
        const json_t *each = json_array_get(prefixes, i);
        print_field("nat64: ", each, "interface", out);
        if (field_text(each, "prefix", NULL)) {
            print_field(" reaches IPv4 through ", each, "prefix", out);
            fputs(field_is(each, "source", "dns") ? ", from a name server\n" : ", from a router\n",
                  out);
        } else {
            fputs(" has no IPv4 route to the server, and no NAT64 was found\n", out);
        }
    }
}

static void print_title(const json_t *status, const char *before_profile, FILE *out)
{
    const json_t *peers = json_object_get(status, "peers");
    print_field("", status, "interface", out);
    print_field(": ", status, "role", out);
    if (field_is(status, "role", "server"))
        fprintf(out, ", %zu of %zu clients up", count_in_state(peers, "up"),
                json_array_size(peers));
    if (json_is_string(json_object_get(status, "profile")))
        print_field(before_profile, status, "profile", out);
    if (json_is_string(json_object_get(status, "blocked")))
        print_field("\nblocked: ", status, "blocked", out);
    fputc('\n', out);
}

void status_text_print_heading(const json_t *status, FILE *out)
{
    print_title(status, ", profile ", out); /* a screen has no row to spare */
    if (!field_is(status, "role", "client"))
        return;
    const json_t *server = json_array_get(json_object_get(status, "peers"), 0);
    if (json_is_string(json_object_get(server, "problem"))) {
        print_field("problem: ", server, "problem", out);
        fputc('\n', out);
    }
    if (peer_is_multipath(server)) {
        print_mode("mode: ", server, out);
        fputc('\n', out);
    }
}

/* The server's problem may begin with the same words. */
static void print_portals(const json_t *status, FILE *out)
{
    const json_t *portals = json_object_get(status, "portals");
    const char *problem = text_of(json_array_get(json_object_get(status, "peers"), 0), "problem");
    for (size_t i = 0; i < json_array_size(portals); i++) {
        if (strstr(problem, text_of(json_array_get(portals, i), "message")))
            continue;
        print_field("portal: ", json_array_get(portals, i), "message", out);
        fputc('\n', out);
    }
}

static void print_list(const char *first, const char *separator, const json_t *list, FILE *out)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        fputs(i == 0 ? first : separator, out);
        output_text(json_string_value(json_array_get(list, i)) ?: "?", out);
    }
    if (json_array_size(list) > 0)
        fputc('\n', out);
}

static void print_forwards(const json_t *host, FILE *out)
{
    const json_t *forwards = json_object_get(host, "forwards");
    for (size_t i = 0; i < json_array_size(forwards); i++) {
        const json_t *each = json_array_get(forwards, i);
        print_field("forward: ", each, "option", out);
        if (field_text(each, "problem", NULL))
            print_field(" is off: ", each, "problem", out);
        fputc('\n', out);
    }
    if (json_number_value(json_object_get(host, "forwards_left_out")) > 0)
        fprintf(out, "forward: and %s more\n", count_of(host, "forwards_left_out").text);
}

static void print_host(const json_t *host, FILE *out)
{
    if (json_is_true(json_object_get(host, "rootless")))
        fputs("private: the tunnel has a network of its own, and the host's is untouched\n", out);
    print_list("limit: ", "\nlimit: ", json_object_get(host, "limits"), out);
    print_forwards(host, out);
    print_list("bypass: ", ", ", json_object_get(host, "bypass"), out);
    print_list("inbound: ", ", ", json_object_get(host, "inbound"), out);
    print_list("route: ", ", ", json_object_get(host, "routes"), out);
    print_list("clash: ", "\nclash: ", json_object_get(host, "clashes"), out);
}

static void print_rotation(const json_t *rotation, FILE *out)
{
    if (json_is_true(json_object_get(rotation, "next_keys")))
        fputs("rotation: the server has announced its next keys\n", out);
    print_list("rotation: the server will move to ", ", ",
               json_object_get(rotation, "next_endpoints"), out);
    if (json_is_false(json_object_get(rotation, "stored")))
        fputs("rotation: what the server has announced is not stored; see the log\n", out);
}

static void print_workers(const json_t *status, FILE *out)
{
    const json_t *workers = json_object_get(status, "workers");
    if (json_is_integer(json_object_get(status, "node")))
        fprintf(out, "node: %.0f of a cluster%s\n", field_number(status, "node"),
                json_is_true(json_object_get(status, "draining")) ? ", draining" : "");
    for (size_t i = 0; i < json_array_size(workers) && json_array_size(workers) > 1; i++) {
        const json_t *each = json_array_get(workers, i);
        double clients = field_number(each, "clients");
        fprintf(out, "worker %zu: %.0f client%s, %.1f s of CPU\n", i + 1, clients,
                clients == 1 ? "" : "s", field_number(each, "cpu_seconds"));
    }
}

void status_text_print_notes(const json_t *status, FILE *out)
{
    print_workers(status, out);
    print_portals(status, out);
    print_host(json_object_get(status, "host"), out);
    status_quotas_print(status, out);
    print_rotation(json_object_get(status, "rotation"), out);
    print_nat64(json_object_get(status, "nat64"), out);
    print_drops(json_object_get(status, "drops"), out);
}

void status_text_print(const json_t *status, FILE *out)
{
    const json_t *peers = json_object_get(status, "peers");
    size_t count = json_array_size(peers);
    print_title(status, "\nprofile: ", out);
    status_text_print_notes(status, out);

    for (size_t i = 0; i < count; i++) {
        if (!field_is(json_array_get(peers, i), "state", "down")) {
            fputc('\n', out);
            print_peer(json_array_get(peers, i), out);
        }
    }
    for (size_t i = 0, shown = 0; i < count; i++) {
        if (field_is(json_array_get(peers, i), "state", "down")) {
            fputs(shown++ == 0 ? "\n" : "", out);
            print_peer(json_array_get(peers, i), out);
        }
    }
}
