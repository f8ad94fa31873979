/* Turns the fields of a status into families of samples. */
#include "metrics.h"

#include "status_fields.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/output.h"

#include <math.h>
#include <string.h>

#define BYTES_PER_MBIT 125000.0

/* Whose number it is. A server has thousands of clients, so it gives the details of their paths
 * only for those that use several at once. */
enum scope {
    OF_PEER,
    OF_ACTIVE_PATHS, /* under the peer's name alone, so that it goes on across handovers */
    OF_PATH,         /* each one with details, and each active one */
    OF_DETAILED_PATH,
    OF_QUOTA,
};

/* Numbers that are not simply a field. NAN leaves the sample out. */

static double is_up(const json_t *peer)
{
    return field_is(peer, "state", "up");
}

static double is_active(const json_t *path)
{
    return field_is(path, "state", "active");
}

static double is_working(const json_t *path)
{
    return field_is(path, "state", "active") || field_is(path, "state", "standby");
}

static double is_spent(const json_t *quota)
{
    return json_is_true(json_object_get(quota, "spent"));
}

static double has_problem(const json_t *quota)
{
    return json_is_string(json_object_get(quota, "problem"));
}

static const struct family {
    const char *name, *type, *help;
    enum scope scope;
    const char *field;
    double scale;
    double (*combine)(double, double);   /* the numbers of several paths that make one sample */
    double (*number_of)(const json_t *); /* in place of `field` */
} families[] = {
    {"peer_up", "gauge", "Whether the peer is connected, and answers.", OF_PEER, NULL, 1, NULL,
     is_up},
    {"peer_handshakes_total", "counter", "Completed handshakes, key renewals included.", OF_PEER,
     "handshakes", 1, NULL, NULL},
    {"peer_handovers_total", "counter", "Moves to another path or address.", OF_PEER, "handovers",
     1, NULL, NULL},
    {"peer_receive_bytes_total", "counter", "Inner packets from the peer.", OF_PEER, "rx_bytes", 1,
     NULL, NULL},
    {"peer_transmit_bytes_total", "counter", "Inner packets to the peer.", OF_PEER, "tx_bytes", 1,
     NULL, NULL},
    {"peer_refused_packets_total", "counter", "Packets to where the client may not reach.", OF_PEER,
     "refused", 1, NULL, NULL},
    {"peer_rtt_seconds", "gauge", "The least round-trip time of the active paths.", OF_ACTIVE_PATHS,
     "rtt_ms", 1e-3, fmin, NULL},
    {"peer_loss_ratio", "gauge", "The highest recent loss of the active paths.", OF_ACTIVE_PATHS,
     "loss", 1, fmax, NULL},
    {"peer_mtu_bytes", "gauge", "The largest outer IP packet for all active paths.",
     OF_ACTIVE_PATHS, "mtu", 1, fmin, NULL},
    {"peer_queue_seconds", "gauge",
     "The longest standing delay in an active path, toward the peer.", OF_ACTIVE_PATHS, "queue_ms",
     1e-3, fmax, NULL},
    {"peer_receive_capacity_bytes_per_second", "gauge",
     "What the active paths can carry from the peer.", OF_ACTIVE_PATHS, "rx_capacity_mbit",
     BYTES_PER_MBIT, sum_of_known, NULL},
    {"peer_transmit_capacity_bytes_per_second", "gauge",
     "What the active paths can carry to the peer.", OF_ACTIVE_PATHS, "capacity_mbit",
     BYTES_PER_MBIT, sum_of_known, NULL},
    {"path_up", "gauge", "Whether it works: it is active or on standby.", OF_DETAILED_PATH, NULL, 1,
     fmax, is_working},
    {"path_active", "gauge", "Whether it may carry data.", OF_DETAILED_PATH, NULL, 1, fmax,
     is_active},
    {"path_receive_bytes_total", "counter", "Outer IP packets from the peer.", OF_PATH, "rx_bytes",
     1, sum_of_known, NULL},
    {"path_transmit_bytes_total", "counter", "Outer IP packets to the peer.", OF_PATH, "tx_bytes",
     1, sum_of_known, NULL},
    {"path_retransmitted_packets_total", "counter", "Packets that this end has sent again.",
     OF_PATH, "retransmitted", 1, sum_of_known, NULL},
    {"path_copied_packets_total", "counter", "Packets that this end has sent as extra copies.",
     OF_DETAILED_PATH, "copies", 1, sum_of_known, NULL},
    {"path_rtt_seconds", "gauge", "The round-trip time.", OF_DETAILED_PATH, "rtt_ms", 1e-3, fmin,
     NULL},
    {"path_loss_ratio", "gauge", "The recent loss.", OF_DETAILED_PATH, "loss", 1, fmin, NULL},
    {"path_queue_seconds", "gauge", "The standing delay toward the peer.", OF_DETAILED_PATH,
     "queue_ms", 1e-3, fmax, NULL},
    {"path_receive_capacity_bytes_per_second", "gauge", "What it can carry from the peer.",
     OF_DETAILED_PATH, "rx_capacity_mbit", BYTES_PER_MBIT, fmax, NULL},
    {"path_transmit_capacity_bytes_per_second", "gauge", "What it can carry to the peer.",
     OF_DETAILED_PATH, "capacity_mbit", BYTES_PER_MBIT, fmax, NULL},
    {"quota_limit_bytes", "gauge", "What the link may carry in the period.", OF_QUOTA,
     "limit_bytes", 1, NULL, NULL},
    {"quota_used_bytes", "gauge", "What the link has carried in the period, both ways.", OF_QUOTA,
     "used_bytes", 1, NULL, NULL},
    {"quota_spent", "gauge", "Whether the link carries nothing more.", OF_QUOTA, NULL, 1, NULL,
     is_spent},
    {"quota_reset_timestamp_seconds", "gauge", "When the next period begins.", OF_QUOTA,
     "resets_at", 1, NULL, NULL},
    {"quota_problem", "gauge", "Whether the usage may be wrong; the status says why.", OF_QUOTA,
     NULL, 1, NULL, has_problem},
};

static const char *const peer_states[] = {"connecting", "up", "stalled", "down"};
static const char *const path_states[] = {"active", "standby", "probing", "down"};

static const char *text_of(const json_t *object, const char *field)
{
    return field_text(object, field, "");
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

static double number_of(const struct family *family, const json_t *object)
{
    return family->field ? field_number(object, family->field) : family->number_of(object);
}

static void print_number(FILE *out, const struct family *family, const char *const *labels,
                         double number)
{
    if (!isnan(number))
        print_sample(out, family->name, labels, number * family->scale);
}

/* An address that a server is still probing may be anyone's claim. */
static bool has_series(const struct family *family, const json_t *peer, const json_t *path,
                       bool client)
{
    if (client)
        return peer_is_connected(peer) || strcmp(family->type, "counter") != 0;
    if (peer_is_multipath(peer))
        return !field_is(path, "state", "probing");
    return family->scope == OF_PATH && field_is(path, "state", "active");
}

/* A path's own address and port are no labels, since they change. Paths that differ in nothing else
 * share a sample. */
static void print_paths(FILE *out, const struct family *family, const json_t *peer, bool client)
{
    const json_t *paths = json_object_get(peer, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *link = text_of(json_array_get(paths, i), "interface");
        const char *remote = text_of(json_array_get(paths, i), "remote");
        double number = NAN;
        for (size_t j = 0; j < json_array_size(paths); j++) {
            const json_t *path = json_array_get(paths, j);
            if (!field_is(path, "interface", link) || !field_is(path, "remote", remote))
                continue;
            if (j < i)
                break;
            if (has_series(family, peer, path, client))
                number = family->combine(number, number_of(family, path));
        }
        print_number(out, family,
                     (const char *[]){"peer", text_of(peer, "name"), "remote", remote,
                                      client ? "link" : NULL, link, NULL},
                     number);
    }
}

static void print_peer(FILE *out, const struct family *family, const json_t *peer, bool client)
{
    const char *labels[] = {"peer", text_of(peer, "name"), NULL};
    if (family->scope == OF_PEER)
        print_number(out, family, labels, number_of(family, peer));
    else if (family->scope == OF_ACTIVE_PATHS)
        print_number(out, family, labels, peer_active_number(peer, family->field, family->combine));
    else
        print_paths(out, family, peer, client);
}

static void print_quota(FILE *out, const struct family *family, const json_t *quota)
{
    print_number(out, family,
                 (const char *[]){"link", text_of(quota, "link"), "period",
                                  field_text(quota, "period", "none"), NULL},
                 number_of(family, quota));
}

static void print_family(FILE *out, const struct family *family, const json_t *status, bool client)
{
    const json_t *owners = json_object_get(status, family->scope == OF_QUOTA ? "quotas" : "peers");
    if (json_array_size(owners) > 0)
        begin_family(out, family->name, family->type, family->help);
    for (size_t i = 0; i < json_array_size(owners); i++) {
        if (family->scope == OF_QUOTA)
            print_quota(out, family, json_array_get(owners, i));
        else
            print_peer(out, family, json_array_get(owners, i), client);
    }
}

static void print_states(FILE *out, const json_t *peers)
{
    begin_family(out, "peers", "gauge", "Peers in each state.");
    for (size_t i = 0; i < COUNT_OF(peer_states); i++)
        print_sample(out, "peers", (const char *[]){"state", peer_states[i], NULL},
                     (double)count_in_state(peers, peer_states[i]));
}

static void print_modes(FILE *out, const json_t *peers)
{
    begin_family(out, "peer_multipath_info", "gauge", "How the peer's paths are used.");
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        if (peer_is_connected(peer))
            print_sample(out, "peer_multipath_info",
                         (const char *[]){"peer", text_of(peer, "name"), "mode",
                                          field_text(peer, "multipath", "failover"), NULL},
                         1);
    }
}

static size_t count_over_link(const json_t *paths, const char *link, const char *state)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        count += field_is(path, "interface", link) && field_is(path, "state", state);
    }
    return count;
}

static void print_links(FILE *out, const json_t *paths)
{
    begin_family(out, "link_paths", "gauge", "A client's paths in each state, by link.");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *link = text_of(json_array_get(paths, i), "interface");
        size_t first = 0;
        while (!field_is(json_array_get(paths, first), "interface", link))
            first++;
        for (size_t j = 0; first == i && j < COUNT_OF(path_states); j++)
            print_sample(out, "link_paths",
                         (const char *[]){"link", link, "state", path_states[j], NULL},
                         (double)count_over_link(paths, link, path_states[j]));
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
    print_modes(out, peers);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        print_family(out, &families[i], status, client);
    if (client)
        print_links(out, json_object_get(json_array_get(peers, 0), "paths"));
}
