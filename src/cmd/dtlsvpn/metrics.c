/* Turns the fields of a status into families of samples. */
#include "metrics.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/output.h"

#include <string.h>

#define BYTES_PER_MBIT 125000.0

/* Whose number it is. On a server, with its thousands of clients, only active paths have series. */
enum scope {
    OF_PEER,
    OF_ACTIVE_PATH,  /* under the peer's name alone, so that it goes on across handovers */
    OF_PATH,         /* each of a client's, and on a server each active one */
    OF_CLIENTS_PATH, /* on a server it would repeat a series of the active path */
};

static const struct family {
    const char *name, *type, *help;
    enum scope scope;
    const char *field;
    double scale;
} families[] = {
    {"peer_handshakes_total", "counter", "Completed handshakes, key renewals included.", OF_PEER,
     "handshakes", 1},
    {"peer_handovers_total", "counter", "Moves to another path or address.", OF_PEER, "handovers",
     1},
    {"peer_receive_bytes_total", "counter", "Inner packets from the peer.", OF_PEER, "rx_bytes", 1},
    {"peer_transmit_bytes_total", "counter", "Inner packets to the peer.", OF_PEER, "tx_bytes", 1},
    {"peer_refused_packets_total", "counter", "Packets to where the client may not reach.", OF_PEER,
     "refused", 1},
    {"peer_rtt_seconds", "gauge", "The active path's round-trip time.", OF_ACTIVE_PATH, "rtt_ms",
     1e-3},
    {"peer_loss_ratio", "gauge", "The active path's recent loss.", OF_ACTIVE_PATH, "loss", 1},
    {"peer_mtu_bytes", "gauge", "The active path's largest outer IP packet.", OF_ACTIVE_PATH, "mtu",
     1},
    {"peer_queue_seconds", "gauge", "The standing delay in the active path, toward the peer.",
     OF_ACTIVE_PATH, "queue_ms", 1e-3},
    {"peer_receive_capacity_bytes_per_second", "gauge",
     "What the active path can carry from the peer.", OF_ACTIVE_PATH, "rx_capacity_mbit",
     BYTES_PER_MBIT},
    {"peer_transmit_capacity_bytes_per_second", "gauge",
     "What the active path can carry to the peer.", OF_ACTIVE_PATH, "capacity_mbit",
     BYTES_PER_MBIT},
    {"path_receive_bytes_total", "counter", "Outer IP packets from the peer.", OF_PATH, "rx_bytes",
     1},
    {"path_transmit_bytes_total", "counter", "Outer IP packets to the peer.", OF_PATH, "tx_bytes",
     1},
    {"path_retransmitted_packets_total", "counter", "Packets that this end has sent again.",
     OF_PATH, "retransmitted", 1},
    {"path_rtt_seconds", "gauge", "The round-trip time.", OF_CLIENTS_PATH, "rtt_ms", 1e-3},
    {"path_loss_ratio", "gauge", "The recent loss.", OF_CLIENTS_PATH, "loss", 1},
    {"path_queue_seconds", "gauge", "The standing delay toward the server.", OF_CLIENTS_PATH,
     "queue_ms", 1e-3},
    {"path_receive_capacity_bytes_per_second", "gauge", "What it can carry from the server.",
     OF_CLIENTS_PATH, "rx_capacity_mbit", BYTES_PER_MBIT},
    {"path_transmit_capacity_bytes_per_second", "gauge", "What it can carry to the server.",
     OF_CLIENTS_PATH, "capacity_mbit", BYTES_PER_MBIT},
};

static const char *const peer_states[] = {"connecting", "up", "stalled", "down"};
static const char *const path_states[] = {"active", "standby", "probing", "down"};

static const char *text_of(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

static void begin_family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP dtlsvpn_%s %s\n# TYPE dtlsvpn_%s %s\n", name, help, name, type);
}

/* The format has three escapes. Other control characters could only drive a terminal. */
static void print_label_value(FILE *out, const char *text)
{
    while (*text != '\0') {
        if (strchr("\\\"\n", *text)) {
            fprintf(out, "\\%c", *text == '\n' ? 'n' : *text);
            text++;
        } else {
            text = output_next(text, out);
        }
    }
}

/* `labels` holds names and values in turn, at least one pair, and ends with NULL. */
static void print_sample(FILE *out, const char *name, const char *const *labels, double value)
{
    fprintf(out, "dtlsvpn_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        fprintf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        print_label_value(out, labels[i + 1]);
        fputc('"', out);
    }
    fprintf(out, "} %.15g\n", value);
}

static bool has_state(const json_t *object, const char *state)
{
    return strcmp(text_of(object, "state"), state) == 0;
}

static const json_t *active_path(const json_t *peer)
{
    const json_t *paths = json_object_get(peer, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        if (has_state(json_array_get(paths, i), "active"))
            return json_array_get(paths, i);
    }
    return NULL;
}

static void print_number(FILE *out, const struct family *family, const json_t *object,
                         const char *const *labels)
{
    const json_t *number = json_object_get(object, family->field);
    if (json_is_number(number))
        print_sample(out, family->name, labels, json_number_value(number) * family->scale);
}

/* A client has one path for each link and server address, whatever its own address and port. */
static void print_paths(FILE *out, const struct family *family, const json_t *peer, bool client)
{
    const json_t *paths = json_object_get(peer, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        if (client || has_state(path, "active"))
            print_number(out, family, path,
                         (const char *[]){"peer", text_of(peer, "name"), "remote",
                                          text_of(path, "remote"), client ? "link" : NULL,
                                          text_of(path, "interface"), NULL});
    }
}

static void print_family(FILE *out, const struct family *family, const json_t *peers, bool client)
{
    if (family->scope == OF_CLIENTS_PATH && !client)
        return;
    begin_family(out, family->name, family->type, family->help);
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        if (family->scope == OF_PEER || family->scope == OF_ACTIVE_PATH)
            print_number(out, family, family->scope == OF_PEER ? peer : active_path(peer),
                         (const char *[]){"peer", text_of(peer, "name"), NULL});
        else
            print_paths(out, family, peer, client);
    }
}

/* With `link`, only the paths over it. */
static size_t count_in_state(const json_t *array, const char *state, const char *link)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *each = json_array_get(array, i);
        count += has_state(each, state) && (!link || strcmp(text_of(each, "interface"), link) == 0);
    }
    return count;
}

static void print_states(FILE *out, const json_t *peers)
{
    begin_family(out, "peers", "gauge", "Peers in each state.");
    for (size_t i = 0; i < COUNT_OF(peer_states); i++)
        print_sample(out, "peers", (const char *[]){"state", peer_states[i], NULL},
                     (double)count_in_state(peers, peer_states[i], NULL));
    begin_family(out, "peer_up", "gauge", "Whether the peer is connected, and answers.");
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        print_sample(out, "peer_up", (const char *[]){"peer", text_of(peer, "name"), NULL},
                     has_state(peer, "up"));
    }
}

static void print_links(FILE *out, const json_t *paths)
{
    begin_family(out, "link_paths", "gauge", "A client's paths in each state, by link.");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *link = text_of(json_array_get(paths, i), "interface");
        size_t first = 0;
        while (strcmp(text_of(json_array_get(paths, first), "interface"), link) != 0)
            first++;
        for (size_t j = 0; first == i && j < COUNT_OF(path_states); j++)
            print_sample(out, "link_paths",
                         (const char *[]){"link", link, "state", path_states[j], NULL},
                         (double)count_in_state(paths, path_states[j], link));
    }
}

void metrics_print(const json_t *status, FILE *out)
{
    const char *role = text_of(status, "role"), *reason;
    begin_family(out, "info", "gauge", "Which end this is, and its TUN device.");
    print_sample(out, "info",
                 (const char *[]){"role", role, "interface", text_of(status, "interface"), NULL},
                 1);

    begin_family(out, "drops_total", "counter", "What was dropped, by reason.");
    json_t *drops = json_object_get(status, "drops"), *count;
    json_object_foreach (drops, reason, count) {
        print_sample(out, "drops_total", (const char *[]){"reason", reason, NULL},
                     json_number_value(count));
    }

    const json_t *peers = json_object_get(status, "peers");
    bool client = strcmp(role, "client") == 0;
    print_states(out, peers);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        print_family(out, &families[i], peers, client);
    if (client)
        print_links(out, json_object_get(json_array_get(peers, 0), "paths"));
}
