/* Carries out what the chooser and the probe plan decide, and tells of it. */
#include "client_state.h"

#include "dtlsvpn/path/probe_plan.h"

static size_t place_of(const struct client *client, const struct candidate *candidate)
{
    return (size_t)(candidate - client->chooser.candidates);
}

struct path_view client_view_path(const struct client *client, const struct candidate *candidate)
{
    if (!client->connected) {
        bool trying = candidate->offer.carrier &&
                      (client->dialer.attempts[place_of(client, candidate)].opening ||
                       client->dialer.attempts[place_of(client, candidate)].failures == 0);
        return path_view_of(NULL, &candidate->offer, trying ? PATH_PROBING : PATH_DOWN);
    }
    struct path_view view = path_view_of(&candidate->path, &candidate->offer,
                                         chooser_state(&client->chooser, candidate));
    if (view.state == PATH_ACTIVE)
        view.loss = delivery_loss(&client->connection.delivery, view.loss);
    return view;
}

static struct path *path_for_data(const struct chooser *chooser)
{
    return chooser->active && chooser->active->offer.carrier ? &chooser->active->path : NULL;
}

void client_follow_move(struct client *client, usec_t now)
{
    connection_move(&client->connection, path_for_data(&client->chooser),
                    client->chooser.move.forced, now);
}

void client_set_paths(struct client *client, const struct offer *offers, size_t count, usec_t now)
{
    chooser_offer(&client->chooser, offers, count);
    if (client->connected)
        client_steer(client, now); /* the connection may point at a path that is gone */
}

static struct note note_for(const struct chooser *chooser, const struct candidate *candidate)
{
    return (struct note){.active = candidate == chooser->active,
                         .forced = chooser->move.forced,
                         .switches = chooser->switches,
                         .link_mtu = candidate->offer.link_mtu};
}

static usec_t probe(struct client *client, struct candidate *candidate, usec_t now)
{
    struct connection *connection = &client->connection;
    struct probe_plan plan = {&client->chooser, &connection->delivery, client->options.keepalive};
    struct note note = note_for(&client->chooser, candidate);
    usec_t deadline = probe_plan_next(&plan, candidate, now);
    if (now >= deadline) {
        connection_ask(connection, &candidate->path, note, now);
        deadline = probe_plan_next(&plan, candidate, now);
    }
    if (probe_plan_wants_mtu(&plan, candidate))
        deadline =
            earlier(deadline, connection_search_mtu(connection, &candidate->path, note, now));
    return deadline;
}

static void tell(const struct client *client, const struct candidate *candidate,
                 enum event_kind kind, const char *reason)
{
    struct path_view view = client_view_path(client, candidate);
    client_notify(client, (struct event){.kind = kind, .reason = reason, .path = &view});
}

static void tell_changes(struct client *client, const struct candidate *candidate)
{
    const struct chooser *chooser = &client->chooser;
    const struct path *path = &candidate->path;
    struct told *told = &client->told[place_of(client, candidate)];
    enum path_state state = candidate->offer.carrier ? path_standby_state(path) : PATH_DOWN;
    /* A hiccup of the only path is no news. If it lasts, the stall is. */
    if (state != PATH_PROBING && state != told->state &&
        !(state == PATH_DOWN && candidate == chooser->active && candidate->offer.carrier)) {
        if (state == PATH_DOWN)
            tell(client, candidate, EVENT_PATH_DOWN,
                 candidate->offer.carrier ? "no answer" : "no carrier");
        else if (candidate != chooser->active)
            tell(client, candidate, EVENT_PATH_UP, NULL);
        told->state = state;
    }
    if (path->mtu.settled && path->mtu.mtu != told->mtu) {
        told->mtu = path->mtu.mtu;
        tell(client, candidate, EVENT_PATH_MTU, NULL);
    }
}

usec_t client_steer(struct client *client, usec_t now)
{
    struct chooser *chooser = &client->chooser;
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (chooser->candidates[i].present)
            path_expire(&chooser->candidates[i].path, now);

    if (chooser_decide(chooser, &client->connection.delivery, now)) {
        if (!client->connection.features.cid && chooser->move.cause != CAUSE_NONE) {
            client_disconnect(client, "the path is lost, and this server cannot follow to another");
            return NEVER;
        }
        client_follow_move(client, now);
    }
    client->connection.path = path_for_data(chooser);

    usec_t deadline = NEVER;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &chooser->candidates[i];
        if (each->present) {
            deadline = earlier(deadline, probe(client, each, now));
            tell_changes(client, each);
            if (path_has_news_of_trains(&each->path))
                tell(client, each, EVENT_OFFLOAD_OFF, NULL);
        } else {
            client->told[i] = (struct told){0};
        }
    }
    return deadline;
}

void client_take_answer(struct client *client, const struct note *echo, usec_t now)
{
    struct chooser *chooser = &client->chooser;
    struct candidate *asked = chooser_find(chooser, echo->path);
    if (!connection_take_answer(&client->connection, asked ? &asked->path : NULL, echo, now) ||
        !chooser_confirm(chooser, echo) || chooser->move.cause == CAUSE_NONE)
        return;
    const struct move *move = &chooser->move;
    struct path_view from = path_view_of(NULL, &move->from, PATH_DOWN);
    client->counts.handovers++;
    client_notify(client, (struct event){.kind = EVENT_HANDOVER,
                                         .from = &from,
                                         .cause = move->cause,
                                         .detection = move->detection,
                                         .verification = now - move->at});
}

void client_hint_refused(struct client *client, uint32_t socket)
{
    const struct candidate *candidate = chooser_find(&client->chooser, socket);
    if (candidate)
        client->dialer.attempts[place_of(client, candidate)].port_closed = true;
}

void client_hint_mtu(struct client *client, uint32_t socket, uint16_t mtu, usec_t now)
{
    struct candidate *candidate = chooser_find(&client->chooser, socket);
    if (candidate)
        mtu_search_hint(&candidate->path.mtu, mtu, now);
}
