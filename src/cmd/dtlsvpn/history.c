/* Follows peers and links from one status to the next, and turns their counters into rates. */
#include "history.h"

#include "status_fields.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The time since the previous status. */
struct step {
    size_t samples;
    double seconds;
};

static void series_init(struct series *series, const char *name)
{
    snprintf(series->name, sizeof series->name, "%s", name);
    for (size_t i = 0; i < MEASURES; i++)
        for (size_t age = 0; age < HISTORY_SAMPLES; age++)
            series->samples[i][age] = NAN;
}

static bool series_has_name(const struct series *series, const char *name)
{
    return strncmp(series->name, name, sizeof series->name - 1) == 0;
}

/* Makes room for the step's samples, which are unknown until series_record(). */
static void series_advance(struct series *series, struct step step, const char *state)
{
    for (size_t i = 0; i < MEASURES; i++) {
        float *samples = series->samples[i];
        memmove(samples + step.samples, samples, (HISTORY_SAMPLES - step.samples) * sizeof(float));
        for (size_t age = 0; age < step.samples; age++)
            samples[age] = NAN;
    }
    series->gone_for += step.samples;
    snprintf(series->state, sizeof series->state, "%s", state);
}

/* `amounts` has the step's bytes where the series has rates, and the round trip in milliseconds. */
static void series_record(struct series *series, struct step step, const char *state,
                          const double amounts[MEASURES])
{
    const double scales[MEASURES] = {CHAR_BIT / step.seconds, CHAR_BIT / step.seconds, 1e-3, 1};
    for (size_t i = 0; i < MEASURES; i++) {
        double value = amounts[i] * scales[i];
        for (size_t age = 0; age < step.samples; age++)
            series->samples[i][age] = value >= 0 && value < 1e15 ? (float)value : NAN;
    }
    series->gone_for = 0;
    snprintf(series->state, sizeof series->state, "%s", state);
}

/* A counter that has fallen has started again from 0. */
static double growth(const json_t *object, const json_t *previous, const char *counter)
{
    double count = field_number(object, counter), before = field_number(previous, counter);
    return count < before ? count : count - before;
}

static const char *link_name(const json_t *path)
{
    return field_text(path, "interface", field_text(path, "remote", "-"));
}

/* The same path in the previous status, or NULL. A path that is new may have counted for long. */
static const json_t *previous_path(const json_t *previous_peer, const json_t *path)
{
    const json_t *paths = json_object_get(previous_peer, "paths");
    for (size_t i = 0; peer_is_connected(previous_peer) && i < json_array_size(paths); i++) {
        const json_t *each = json_array_get(paths, i);
        if (field_is(each, "local", field_text(path, "local", "")) &&
            field_is(each, "remote", field_text(path, "remote", "")) &&
            strcmp(link_name(each), link_name(path)) == 0)
            return each;
    }
    return NULL;
}

static void record_link(struct series *link, const json_t *peer, const json_t *previous_peer,
                        struct step step)
{
    const json_t *paths = json_object_get(peer, "paths"), *best = NULL;
    double out = NAN, in = NAN;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        if (!series_has_name(link, link_name(path)))
            continue;
        const json_t *previous = previous_path(previous_peer, path);
        out = sum_of_known(out, growth(path, previous, "tx_bytes"));
        in = sum_of_known(in, growth(path, previous, "rx_bytes"));
        if (path_outranks(path, best))
            best = path;
    }
    if (!best)
        return;
    double rtt = field_is(best, "state", "down") ? NAN : field_number(best, "rtt_ms");
    series_record(link, step, field_text(best, "state", "-"),
                  (double[]){out, in, rtt, field_number(best, "loss")});
}

/* Those that have been gone for at least so many samples. */
static void forget_links(struct peer_history *peer, size_t gone_for)
{
    size_t kept = 0;
    for (size_t i = 0; i < peer->link_count; i++) {
        if (peer->links[i]->gone_for < gone_for)
            peer->links[kept++] = peer->links[i];
        else
            free(peer->links[i]);
    }
    peer->link_count = kept;
}

static bool has_link(const struct peer_history *peer, const char *name)
{
    for (size_t i = 0; i < peer->link_count; i++)
        if (series_has_name(peer->links[i], name))
            return true;
    return false;
}

static bool record_links(struct peer_history *history, const json_t *peer, struct step step)
{
    for (size_t i = 0; i < history->link_count; i++)
        record_link(history->links[i], peer, history->previous, step);
    forget_links(history, HISTORY_GONE_SAMPLES);

    const json_t *paths = json_object_get(peer, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *name = link_name(json_array_get(paths, i));
        if (has_link(history, name))
            continue;
        if (history->link_count == COUNT_OF(history->links))
            forget_links(history, 1);
        if (history->link_count == COUNT_OF(history->links))
            break;
        struct series *link = malloc(sizeof *link);
        if (!link)
            return false;
        series_init(link, name);
        record_link(link, peer, history->previous, step);
        history->links[history->link_count++] = link;
    }
    return true;
}

static struct peer_history *find_or_add_peer(struct history *history, const char *name)
{
    struct peer_history *peer;
    size_t size = strnlen(name, sizeof peer->tunnel.name - 1);
    HASH_FIND(hh, history->peers, name, size, peer);
    if (peer || !(peer = calloc(1, sizeof *peer)))
        return peer;
    series_init(&peer->tunnel, name);
    HASH_ADD(hh, history->peers, tunnel.name, size, peer);
    if (peer->hh.tbl)
        return peer;
    free(peer);
    return NULL;
}

static void set_previous(struct peer_history *history, json_t *peer)
{
    json_decref(history->previous);
    history->previous = json_incref(peer);
}

static void forget_peer(struct history *history, struct peer_history *peer)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not know that the head has no `prev` */
    HASH_DEL(history->peers, peer);
    forget_links(peer, 0);
    set_previous(peer, NULL);
    free(peer);
}

static bool record_peer(struct history *history, json_t *peer, bool with_links, struct step step)
{
    struct peer_history *known = find_or_add_peer(history, field_text(peer, "name", "-"));
    if (!known)
        return false;
    series_record(&known->tunnel, step, field_text(peer, "state", "-"),
                  (double[]){growth(peer, known->previous, "tx_bytes"),
                             growth(peer, known->previous, "rx_bytes"),
                             peer_active_number(peer, "rtt_ms", fmin),
                             peer_active_number(peer, "loss", fmax)});
    if (!with_links)
        forget_links(known, 0);
    bool done = !with_links || record_links(known, peer, step);
    set_previous(known, peer);
    return done;
}

static bool record_peers(struct history *history, const json_t *peers, struct step step)
{
    size_t connected = json_array_size(peers) - count_in_state(peers, "down");
    for (size_t i = 0; i < json_array_size(peers); i++) {
        json_t *peer = json_array_get(peers, i);
        if (!field_is(peer, "state", "down") &&
            !record_peer(history, peer, connected <= HISTORY_PEERS_WITH_LINKS, step))
            return false;
    }
    struct peer_history *peer, *next;
    HASH_ITER (hh, history->peers, peer, next) {
        if (peer->tunnel.gone_for > 0)
            forget_peer(history, peer);
    }
    return true;
}

bool history_add(struct history *history, const json_t *status, usec_t now)
{
    usec_t elapsed = history->sampled_at > 0 ? later(now - history->sampled_at, 1) : HISTORY_PERIOD;
    struct step step = {.samples = (size_t)between(
                            1, (elapsed + HISTORY_PERIOD / 2) / HISTORY_PERIOD, HISTORY_SAMPLES),
                        .seconds = (double)elapsed / (double)SECOND};
    history->sampled_at = now;

    for (struct peer_history *peer = history->peers; peer; peer = peer->hh.next) {
        series_advance(&peer->tunnel, step, "-");
        for (size_t i = 0; i < peer->link_count; i++)
            series_advance(peer->links[i], step, status ? "gone" : "-");
        if (!status)
            set_previous(peer, NULL);
    }
    return !status || record_peers(history, json_object_get(status, "peers"), step);
}

void history_free(struct history *history)
{
    struct peer_history *peer, *next;
    HASH_ITER (hh, history->peers, peer, next)
        forget_peer(history, peer);
}
