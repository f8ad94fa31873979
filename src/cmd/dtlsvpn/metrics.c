/* Turns the fields of a status into families of samples. */
#include "metrics.h"

#include "status_fields.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/output.h"

#include <math.h>
#include <string.h>

#define BYTES_PER_MBIT 125000.0

static const char *const peer_states[] = {"connecting", "up", "stalled", "down"};
static const char *const path_states[] = {"active", "standby", "probing", "down"};

struct printer;

/* Prints one daemon's samples of a family. It decides whose numbers they are, and their labels. */
typedef void scope(struct printer *printer, const json_t *status);

struct family {
    const char *name, *type, *help;
    scope *print;
    const char *field;
    double scale;
    double (*combine)(double, double);   /* the numbers of several paths that make one sample */
    double (*number_of)(const json_t *); /* in place of `field` */
};

struct printer {
    FILE *out;
    const struct family *family;
    bool begun;          /* the family's comments are printed */
    const char *profile; /* empty for no such label */
};

/* Samples */

/* The format has three escapes. Other control characters could only drive a terminal. */
static void print_label(FILE *out, bool first, const char *name, const char *text)
{
    fprintf(out, "%c%s=\"", first ? '{' : ',', name);
    while (*text != '\0') {
        if (strchr("\\\"\n", *text)) {
            fprintf(out, "\\%c", *text == '\n' ? 'n' : *text);
            text++;
        } else {
            text = output_next(text, out);
        }
    }
    fputc('"', out);
}

/* `labels` holds names and values in turn, and ends with NULL. NAN leaves the sample out. */
static void print_sample(struct printer *printer, const char *const *labels, double number)
{
    const struct family *family = printer->family;
    FILE *out = printer->out;
    if (isnan(number))
        return;
    if (!printer->begun)
        fprintf(out, "# HELP dtlsvpn_%s %s\n# TYPE dtlsvpn_%s %s\n", family->name, family->help,
                family->name, family->type);
    printer->begun = true;

    fprintf(out, "dtlsvpn_%s", family->name);
    bool has_profile = printer->profile[0] != '\0';
    if (has_profile)
        print_label(out, true, "profile", printer->profile);
    for (size_t i = 0; labels[i]; i += 2)
        print_label(out, i == 0 && !has_profile, labels[i], labels[i + 1]);
    fprintf(out, "%s %.15g\n", has_profile || labels[0] ? "}" : "", number * family->scale);
}

static double number_of(const struct family *family, const json_t *object)
{
    if (!family->field)
        return family->number_of(object);
    const json_t *value = json_object_get(object, family->field);
    return json_is_boolean(value) ? json_is_true(value) : field_number(object, family->field);
}

static const char *text_of(const json_t *object, const char *field)
{
    return field_text(object, field, "");
}

/* Numbers that are not simply a field */

static double has_answered(const json_t *status)
{
    return json_is_object(status);
}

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

static double has_problem(const json_t *quota)
{
    return json_is_string(json_object_get(quota, "problem"));
}

/* The scopes of a daemon */

static void of_daemon(struct printer *printer, const json_t *status)
{
    print_sample(printer, (const char *[]){NULL}, number_of(printer->family, status));
}

static void of_role(struct printer *printer, const json_t *status)
{
    const char *labels[] = {"role", text_of(status, "role"), "interface",
                            text_of(status, "interface"), NULL};
    if (has_answered(status))
        print_sample(printer, labels, 1);
}

static void of_version(struct printer *printer, const json_t *status)
{
    const char *version = field_text(status, "version", NULL);
    if (version)
        print_sample(printer, (const char *[]){"version", version, NULL}, 1);
}

static void of_drop_reasons(struct printer *printer, const json_t *status)
{
    const char *reason;
    json_t *count;
    json_object_foreach (json_object_get(status, "drops"), reason, count) {
        print_sample(printer, (const char *[]){"reason", reason, NULL}, json_number_value(count));
    }
}

static void of_certificates(struct printer *printer, const json_t *status)
{
    const json_t *certificates = json_object_get(status, "certificates");
    for (size_t i = 0; i < json_array_size(certificates); i++) {
        const json_t *each = json_array_get(certificates, i);
        struct figure layer;
        snprintf(layer.text, sizeof layer.text, "%g", field_number(each, "layer"));
        print_sample(printer,
                     (const char *[]){"layer", layer.text, "kind", text_of(each, "kind"), "subject",
                                      text_of(each, "subject"), NULL},
                     number_of(printer->family, each));
    }
}

static void of_quotas(struct printer *printer, const json_t *status)
{
    const json_t *quotas = json_object_get(status, "quotas");
    for (size_t i = 0; i < json_array_size(quotas); i++) {
        const json_t *quota = json_array_get(quotas, i);
        print_sample(printer,
                     (const char *[]){"link", text_of(quota, "link"), "period",
                                      field_text(quota, "period", "none"), NULL},
                     number_of(printer->family, quota));
    }
}

/* The scopes of its peers */

static void of_peer_states(struct printer *printer, const json_t *status)
{
    const json_t *peers = json_object_get(status, "peers");
    for (size_t i = 0; peers && i < COUNT_OF(peer_states); i++)
        print_sample(printer, (const char *[]){"state", peer_states[i], NULL},
                     (double)count_in_state(peers, peer_states[i]));
}

/* A family that combines gives the number of the active paths. It is under the peer's name alone,
 * so that it goes on across handovers. */
static void of_peers(struct printer *printer, const json_t *status)
{
    const struct family *family = printer->family;
    const json_t *peers = json_object_get(status, "peers");
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        print_sample(printer, (const char *[]){"peer", text_of(peer, "name"), NULL},
                     family->combine ? peer_active_number(peer, family->field, family->combine)
                                     : number_of(family, peer));
    }
}

static void of_modes(struct printer *printer, const json_t *status)
{
    const json_t *peers = json_object_get(status, "peers");
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        if (peer_is_connected(peer))
            print_sample(printer,
                         (const char *[]){"peer", text_of(peer, "name"), "mode",
                                          field_text(peer, "multipath", "failover"), NULL},
                         1);
    }
}

/* The scopes of their paths */

/* An address that a server is still probing may be anyone's claim. */
static bool has_series(const struct family *family, const json_t *peer, const json_t *path,
                       bool client)
{
    if (client)
        return peer_is_connected(peer) || strcmp(family->type, "counter") != 0;
    if (peer_is_multipath(peer))
        return !field_is(path, "state", "probing");
    return field_is(path, "state", "active");
}

/* A path's own address and port are no labels, since they change. Paths that differ in nothing else
 * share a sample. */
static void print_paths(struct printer *printer, const json_t *peer, bool client)
{
    const struct family *family = printer->family;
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
        print_sample(printer,
                     (const char *[]){"peer", text_of(peer, "name"), "remote", remote,
                                      client ? "link" : NULL, link, NULL},
                     number);
    }
}

static void of_paths(struct printer *printer, const json_t *status)
{
    const json_t *peers = json_object_get(status, "peers");
    for (size_t i = 0; i < json_array_size(peers); i++)
        print_paths(printer, json_array_get(peers, i), field_is(status, "role", "client"));
}

/* A server has thousands of clients, so it gives the details of their paths only for those that use
 * several at once. */
static void of_detailed_paths(struct printer *printer, const json_t *status)
{
    const json_t *peers = json_object_get(status, "peers");
    bool client = field_is(status, "role", "client");
    for (size_t i = 0; i < json_array_size(peers); i++)
        if (client || peer_is_multipath(json_array_get(peers, i)))
            print_paths(printer, json_array_get(peers, i), client);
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

static void of_links(struct printer *printer, const json_t *status)
{
    if (!field_is(status, "role", "client"))
        return;
    const json_t *server = json_array_get(json_object_get(status, "peers"), 0);
    const json_t *paths = json_object_get(server, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *link = text_of(json_array_get(paths, i), "interface");
        size_t first = 0;
        while (!field_is(json_array_get(paths, first), "interface", link))
            first++;
        for (size_t j = 0; first == i && j < COUNT_OF(path_states); j++)
            print_sample(printer, (const char *[]){"link", link, "state", path_states[j], NULL},
                         (double)count_over_link(paths, link, path_states[j]));
    }
}

static void of_workers(struct printer *printer, const json_t *status)
{
    const json_t *workers = json_object_get(status, "workers");
    for (size_t i = 0; i < json_array_size(workers); i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i + 1);
        print_sample(printer, (const char *[]){"worker", number, NULL},
                     number_of(printer->family, json_array_get(workers, i)));
    }
}

static const struct family families[] = {
    {"up", "gauge", "Whether the daemon runs, and answers.", of_daemon, NULL, 1, NULL,
     has_answered},
    {"info", "gauge", "Which end this is, and its TUN device.", of_role, NULL, 1, NULL, NULL},
    {"build_info", "gauge", "The version of the running daemon.", of_version, NULL, 1, NULL, NULL},
    {"start_timestamp_seconds", "gauge", "When the daemon started.", of_daemon, "started_at", 1,
     NULL, NULL},
    {"reload_failed", "gauge", "Whether the last reload failed.", of_daemon, "reload_failed", 1,
     NULL, NULL},
    {"restart_needed", "gauge", "Whether a changed setting waits for a restart.", of_daemon,
     "restart_needed", 1, NULL, NULL},
    {"failed_handshakes_total", "counter", "Handshakes that a server has refused, or that failed.",
     of_daemon, "failed_handshakes", 1, NULL, NULL},
    {"drops_total", "counter", "What was dropped, by reason.", of_drop_reasons, NULL, 1, NULL,
     NULL},
    {"node", "gauge", "The server's number in its cluster.", of_daemon, "node", 1, NULL, NULL},
    {"worker_clients", "gauge", "The connected clients of one of a server's workers.", of_workers,
     "clients", 1, NULL, NULL},
    {"worker_cpu_seconds_total", "counter", "The processor time of one of a server's workers.",
     of_workers, "cpu_seconds", 1, NULL, NULL},
    {"certificate_start_timestamp_seconds", "gauge", "When a certificate, CA or CRL became valid.",
     of_certificates, "valid_from", 1, NULL, NULL},
    {"certificate_expiry_timestamp_seconds", "gauge", "When a certificate, CA or CRL expires.",
     of_certificates, "expires", 1, NULL, NULL},
    {"peers", "gauge", "Peers in each state.", of_peer_states, NULL, 1, NULL, NULL},
    {"peer_multipath_info", "gauge", "How the peer's paths are used.", of_modes, NULL, 1, NULL,
     NULL},
    {"peer_up", "gauge", "Whether the peer is connected, and answers.", of_peers, NULL, 1, NULL,
     is_up},
    {"peer_handshakes_total", "counter", "Completed handshakes, key renewals included.", of_peers,
     "handshakes", 1, NULL, NULL},
    {"peer_handovers_total", "counter", "Moves to another path or address.", of_peers, "handovers",
     1, NULL, NULL},
    {"peer_receive_bytes_total", "counter", "Inner packets from the peer.", of_peers, "rx_bytes", 1,
     NULL, NULL},
    {"peer_transmit_bytes_total", "counter", "Inner packets to the peer.", of_peers, "tx_bytes", 1,
     NULL, NULL},
    {"peer_refused_packets_total", "counter", "Packets to where the client may not reach.",
     of_peers, "refused", 1, NULL, NULL},
    {"peer_last_seen_timestamp_seconds", "gauge", "When the peer was last heard.", of_peers,
     "last_seen", 1, NULL, NULL},
    {"peer_expiry_timestamp_seconds", "gauge", "When the client's access ends.", of_peers,
     "expires", 1, NULL, NULL},
    {"peer_certificate_expiry_timestamp_seconds", "gauge", "When the peer's certificate expires.",
     of_peers, "certificate_expires", 1, NULL, NULL},
    {"peer_rtt_seconds", "gauge", "The least round-trip time of the active paths.", of_peers,
     "rtt_ms", 1e-3, fmin, NULL},
    {"peer_loss_ratio", "gauge", "The highest recent loss of the active paths.", of_peers, "loss",
     1, fmax, NULL},
    {"peer_mtu_bytes", "gauge", "The largest outer IP packet for all active paths.", of_peers,
     "mtu", 1, fmin, NULL},
    {"peer_queue_seconds", "gauge",
     "The longest standing delay in an active path, toward the peer.", of_peers, "queue_ms", 1e-3,
     fmax, NULL},
    {"peer_receive_capacity_bytes_per_second", "gauge",
     "What the active paths can carry from the peer.", of_peers, "rx_capacity_mbit", BYTES_PER_MBIT,
     sum_of_known, NULL},
    {"peer_transmit_capacity_bytes_per_second", "gauge",
     "What the active paths can carry to the peer.", of_peers, "capacity_mbit", BYTES_PER_MBIT,
     sum_of_known, NULL},
    {"path_up", "gauge", "Whether it works: it is active or on standby.", of_detailed_paths, NULL,
     1, fmax, is_working},
    {"path_active", "gauge", "Whether it may carry data.", of_detailed_paths, NULL, 1, fmax,
     is_active},
    {"path_receive_bytes_total", "counter", "Outer IP packets from the peer.", of_paths, "rx_bytes",
     1, sum_of_known, NULL},
    {"path_transmit_bytes_total", "counter", "Outer IP packets to the peer.", of_paths, "tx_bytes",
     1, sum_of_known, NULL},
    {"path_retransmitted_packets_total", "counter", "Packets that this end has sent again.",
     of_paths, "retransmitted", 1, sum_of_known, NULL},
    {"path_copied_packets_total", "counter", "Packets that this end has sent as extra copies.",
     of_detailed_paths, "copies", 1, sum_of_known, NULL},
    {"path_rtt_seconds", "gauge", "The round-trip time.", of_detailed_paths, "rtt_ms", 1e-3, fmin,
     NULL},
    {"path_loss_ratio", "gauge", "The recent loss.", of_detailed_paths, "loss", 1, fmin, NULL},
    {"path_queue_seconds", "gauge", "The standing delay toward the peer.", of_detailed_paths,
     "queue_ms", 1e-3, fmax, NULL},
    {"path_receive_capacity_bytes_per_second", "gauge", "What it can carry from the peer.",
     of_detailed_paths, "rx_capacity_mbit", BYTES_PER_MBIT, fmax, NULL},
    {"path_transmit_capacity_bytes_per_second", "gauge", "What it can carry to the peer.",
     of_detailed_paths, "capacity_mbit", BYTES_PER_MBIT, fmax, NULL},
    {"link_paths", "gauge", "A client's paths in each state, by link.", of_links, NULL, 1, NULL,
     NULL},
    {"quota_limit_bytes", "gauge", "What the link may carry in the period.", of_quotas,
     "limit_bytes", 1, NULL, NULL},
    {"quota_used_bytes", "gauge", "What the link has carried in the period, both ways.", of_quotas,
     "used_bytes", 1, NULL, NULL},
    {"quota_spent", "gauge", "Whether the link carries nothing more.", of_quotas, "spent", 1, NULL,
     NULL},
    {"quota_reset_timestamp_seconds", "gauge", "When the next period begins.", of_quotas,
     "resets_at", 1, NULL, NULL},
    {"quota_problem", "gauge", "Whether the usage may be wrong; the status says why.", of_quotas,
     NULL, 1, NULL, has_problem},
};

void metrics_print(const json_t *status, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        families[i].print(&(struct printer){out, &families[i], .profile = ""}, status);
}

/* The format wants each family in one piece. */
void metrics_print_profiles(json_t *statuses, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        struct printer printer = {.out = out, .family = &families[i]};
        json_t *status;
        json_object_foreach (statuses, printer.profile, status) {
            families[i].print(&printer, status);
        }
    }
}
