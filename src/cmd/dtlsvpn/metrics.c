/* `dtlsvpn metrics`: a daemon's status in Prometheus's text format. */
#include "command.h"
#include "daemon.h"

#include <ctype.h>

enum { PATIENCE_SECONDS = 10 };

/* A number that each peer has, or its active path. */
static const struct family {
    const char *name, *type, *help;
    bool of_path;
    const char *field;
    double scale;
} families[] = {
    {"peer_handshakes_total", "counter", "Completed handshakes, key renewals included.", false,
     "handshakes", 1},
    {"peer_handovers_total", "counter", "Moves to another path or address.", false, "handovers", 1},
    {"peer_receive_bytes_total", "counter", "Inner packets from the peer.", false, "rx_bytes", 1},
    {"peer_transmit_bytes_total", "counter", "Inner packets to the peer.", false, "tx_bytes", 1},
    {"peer_rtt_seconds", "gauge", "The active path's round-trip time.", true, "rtt_ms", 1e-3},
    {"peer_loss_ratio", "gauge", "The active path's recent loss.", true, "loss", 1},
    {"peer_mtu_bytes", "gauge", "The active path's largest outer IP packet.", true, "mtu", 1},
};

static const char *const peer_states[] = {"connecting", "up", "stalled", "down"};
static const char *const path_states[] = {"active", "standby", "probing", "down"};

static const char *text_of(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

static void begin_family(const char *name, const char *type, const char *help)
{
    printf("# HELP dtlsvpn_%s %s\n# TYPE dtlsvpn_%s %s\n", name, help, name, type);
}

/* The format has three escapes. Other control characters could only drive a terminal. */
static void print_label_value(const char *text)
{
    for (; *text != '\0'; text++) {
        if (strchr("\\\"\n", *text))
            printf("\\%c", *text == '\n' ? 'n' : *text);
        else
            putchar(iscntrl((unsigned char)*text) ? '?' : *text);
    }
}

/* `labels` holds names and values in turn, at least one pair, and ends with NULL. */
static void print_sample(const char *name, const char *const *labels, double value)
{
    printf("dtlsvpn_%s", name);
    for (size_t i = 0; labels[i]; i += 2) {
        printf("%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        print_label_value(labels[i + 1]);
        putchar('"');
    }
    printf("} %.15g\n", value);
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

static void print_family(const struct family *family, const json_t *peers)
{
    begin_family(family->name, family->type, family->help);
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        const json_t *number =
            json_object_get(family->of_path ? active_path(peer) : peer, family->field);
        if (json_is_number(number))
            print_sample(family->name, (const char *[]){"peer", text_of(peer, "name"), NULL},
                         json_number_value(number) * family->scale);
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

static void print_states(const json_t *peers)
{
    begin_family("peers", "gauge", "Peers in each state.");
    for (size_t i = 0; i < COUNT_OF(peer_states); i++)
        print_sample("peers", (const char *[]){"state", peer_states[i], NULL},
                     (double)count_in_state(peers, peer_states[i], NULL));
    begin_family("peer_up", "gauge", "Whether the peer is connected, and answers.");
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        print_sample("peer_up", (const char *[]){"peer", text_of(peer, "name"), NULL},
                     has_state(peer, "up"));
    }
}

/* Addresses and ports come and go, so paths are counted by link, not listed. */
static void print_links(const json_t *paths)
{
    begin_family("link_paths", "gauge", "A client's paths in each state, by link.");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *link = text_of(json_array_get(paths, i), "interface");
        size_t first = 0;
        while (strcmp(text_of(json_array_get(paths, first), "interface"), link) != 0)
            first++;
        for (size_t j = 0; first == i && j < COUNT_OF(path_states); j++)
            print_sample("link_paths",
                         (const char *[]){"link", link, "state", path_states[j], NULL},
                         (double)count_in_state(paths, path_states[j], link));
    }
}

static void print_metrics(const json_t *status)
{
    const char *role = text_of(status, "role"), *reason;
    begin_family("info", "gauge", "Which end this is, and its TUN device.");
    print_sample(
        "info", (const char *[]){"role", role, "interface", text_of(status, "interface"), NULL}, 1);

    begin_family("drops_total", "counter", "What was dropped, by reason.");
    json_t *drops = json_object_get(status, "drops"), *count;
    json_object_foreach (drops, reason, count) {
        print_sample("drops_total", (const char *[]){"reason", reason, NULL},
                     json_number_value(count));
    }

    const json_t *peers = json_object_get(status, "peers");
    print_states(peers);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        print_family(&families[i], peers);
    if (strcmp(role, "client") == 0)
        print_links(json_object_get(json_array_get(peers, 0), "paths"));
}

bool command_metrics(struct arguments *arguments, struct error *error)
{
    struct answer answer;
    bool done = daemon_ask(arguments->control, "status", PATIENCE_SECONDS, &answer, error);
    if (done)
        print_metrics(answer.object);
    answer_free(&answer);
    return done;
}
