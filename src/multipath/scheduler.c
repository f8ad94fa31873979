/* Moves packets from the flow queues to the subflows, and lost ones back. */
#include "dtlsvpn/multipath/scheduler.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/packet_number.h"

#include <assert.h>
#include <utlist.h>

struct scheduler *scheduler_new(struct buffer_pool *pool, struct drops *drops, bool acknowledged,
                                bool toward_server, uint32_t next_id)
{
    struct scheduler *scheduler = malloc(sizeof *scheduler);
    if (scheduler)
        *scheduler = (struct scheduler){.memory.pool = pool,
                                        .queue = {.memory = &scheduler->memory, .drops = drops},
                                        .acknowledged = acknowledged,
                                        .toward_server = toward_server,
                                        .next_id = next_id,
                                        .ready_at = NEVER};
    return scheduler;
}

static void give_up(struct scheduler *scheduler, struct kept_packet *packet)
{
    scheduler->queue.drops->count[DROP_GIVEN_UP]++;
    kept_packet_free(&scheduler->memory, packet);
}

/* The receiver could no longer tell it from a duplicate. */
static bool is_too_old(const struct scheduler *scheduler, const struct kept_packet *packet)
{
    struct reader reader = reader_of((struct bytes){packet->content, PACKET_NUMBER_SIZE});
    return ((scheduler->next_id - packet_number_read(&reader).id) & PACKET_ID_MASK) >=
           DUPLICATE_WINDOW;
}

static void queue_lost(struct scheduler *scheduler, struct kept_packet *packet, usec_t now)
{
    if (packet->losses >= TRANSMISSIONS_MAX || is_too_old(scheduler, packet))
        give_up(scheduler, packet);
    else
        fq_codel_add_lost(&scheduler->queue, packet, now);
    scheduler->backlogged = true;
}

static void end_subflow(struct scheduler *scheduler, struct subflow *subflow, usec_t now)
{
    for (struct kept_packet *packet; (packet = in_flight_take_oldest(&subflow->flight));)
        queue_lost(scheduler, packet, now);
    LL_DELETE(scheduler->subflows, subflow);
    free(subflow);
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    while (scheduler->subflows)
        end_subflow(scheduler, scheduler->subflows, scheduler->used_at);
    fq_codel_clear(&scheduler->queue, DROP_GIVEN_UP);
    buffer_pool_trim(scheduler->memory.pool);
    free(scheduler);
}

/* A path that has got a new address is a new path. */
static bool runs_on(const struct subflow *subflow, const struct path *path)
{
    return subflow->path == path && flow_equal(&subflow->flow, &path->flow);
}

static void provide_subflows(struct scheduler *scheduler, usec_t now)
{
    scheduler->lacks_subflow = false;
    for (size_t i = 0; i < scheduler->path_count; i++) {
        struct subflow *subflow = scheduler->subflows;
        while (subflow && !runs_on(subflow, scheduler->paths[i]))
            subflow = subflow->next;
        if (!subflow && (subflow = malloc(sizeof *subflow)) != NULL) {
            subflow_init(subflow, scheduler->paths[i], scheduler->toward_server, now);
            LL_PREPEND(scheduler->subflows, subflow);
        }
        scheduler->lacks_subflow |= !subflow;
    }
}

void scheduler_set_paths(struct scheduler *scheduler, struct path *const *paths, size_t count,
                         bool failed, usec_t now)
{
    size_t retired = 0;
    for (struct subflow *subflow = scheduler->subflows, *next; subflow; subflow = next) {
        next = subflow->next;
        bool allowed = false;
        for (size_t i = 0; i < count; i++)
            allowed |= runs_on(subflow, paths[i]);
        if (!allowed && (failed || ++retired > PATHS_MAX))
            end_subflow(scheduler, subflow, now);
        else if (!allowed)
            subflow->path = NULL;
        else if (failed) /* it may only have stalled, and still deliver all that it has */
            subflow_probe_now(subflow);
    }
    assert(count <= PATHS_MAX);
    for (scheduler->path_count = 0; scheduler->path_count < count; scheduler->path_count++)
        scheduler->paths[scheduler->path_count] = paths[scheduler->path_count];
    provide_subflows(scheduler, now);
    if (failed)
        scheduler->moved_at = now;
}

/* Of the subflows that are ready, the one on which a packet arrives first. One that is far behind
 * the best would only keep the best one's packets waiting at the receiver. */
static struct subflow *choose_subflow(struct scheduler *scheduler, enum urgency urgency, usec_t now)
{
    usec_t shortest = NEVER;
    for (const struct subflow *each = scheduler->subflows; each; each = each->next)
        if (each->path)
            shortest = earlier(shortest, subflow_transit_time(each, now));

    struct subflow *chosen = NULL;
    usec_t chosen_time = NEVER;
    for (struct subflow *each = scheduler->subflows; each; each = each->next) {
        usec_t time = each->path ? subflow_transit_time(each, now) : NEVER;
        if (time >= chosen_time || time > shortest + PATH_LAG_MAX)
            continue;
        usec_t ready_at = scheduler->acknowledged ? subflow_ready_at(each, urgency, now) : now;
        if (ready_at <= now) {
            chosen = each;
            chosen_time = time;
        } else {
            each->round.limited = true;
            scheduler->ready_at = earlier(scheduler->ready_at, ready_at);
        }
    }
    return chosen;
}

/* The flows inside need a queue in proportion to their round trip, to keep the link busy after they
 * have backed off. A repair, too, stops a flow for a round trip and then releases a burst. */
static struct codel_settings codel_settings_for(const struct scheduler *scheduler,
                                                const struct subflow *subflow, usec_t now)
{
    usec_t rtt = subflow->rtt.smoothed * (now - subflow->lost_at < LOSS_LIFETIME ? 2 : 1);
    if (!subflow_is_settled(subflow, now) || now - scheduler->moved_at < CODEL_PAUSE_AFTER_MOVE)
        return (struct codel_settings){NEVER, CODEL_INTERVAL_MIN};
    return (struct codel_settings){later(rtt, CODEL_TARGET_MIN),
                                   later(CODEL_INTERVAL_RTTS * rtt, CODEL_INTERVAL_MIN)};
}

/* Numbers are given only now, so that what the queue drops leaves no gap to wait for. */
static void give_number(struct scheduler *scheduler, struct kept_packet *packet,
                        struct flow_queue *flow, usec_t now)
{
    struct packet_number number = {.id = scheduler->next_id++};
    if (packet->order != ORDER_NEVER) {
        uint32_t distance = number.id - flow->last_id;
        if (flow->has_last_id && distance <= PACKET_DISTANCE_MAX &&
            (packet->order == ORDER_ALWAYS || !flow_queue_is_sparse(flow, now)))
            number.distance = (uint16_t)distance;
        flow->last_id = number.id;
        flow->has_last_id = true;
    }
    struct writer writer = writer_of(packet->content, PACKET_NUMBER_SIZE);
    packet_number_write(&writer, number);
    packet->is_numbered = true;
}

bool scheduler_next(struct scheduler *scheduler, struct transmission *transmission, usec_t now)
{
    scheduler->ready_at = NEVER;
    if (scheduler->lacks_subflow)
        provide_subflows(scheduler, now);
    while (scheduler->queue.count > 0) {
        scheduler->used_at = now;
        enum urgency urgency = fq_codel_next_is_sparse(&scheduler->queue) ? URGENCY_SPARSE
                               : scheduler->backlogged                    ? URGENCY_BACKLOG
                                                                          : URGENCY_FRESH;
        struct subflow *subflow = choose_subflow(scheduler, urgency, now);
        if (!subflow) {
            scheduler->backlogged = true;
            return false;
        }
        struct codel_settings settings = codel_settings_for(scheduler, subflow, now);
        struct flow_queue *flow;
        struct kept_packet *packet = fq_codel_take(&scheduler->queue, &settings, &flow, now);
        if (!packet)
            continue;
        *transmission = (struct transmission){packet, subflow, packet->is_numbered};
        if (scheduler->acknowledged && !packet->is_numbered)
            give_number(scheduler, packet, flow, now);
        return true;
    }
    scheduler->backlogged = false;
    return false;
}

void scheduler_sent(struct scheduler *scheduler, const struct transmission *transmission,
                    usec_t now)
{
    if (transmission->packet->wire_size == 0)
        give_up(scheduler, transmission->packet);
    else if (scheduler->acknowledged)
        subflow_sent(transmission->subflow, transmission->packet, now);
    else
        kept_packet_free(&scheduler->memory, transmission->packet);
}

const struct subflow *scheduler_ack(struct scheduler *scheduler, const struct ack *ack, usec_t now)
{
    const struct subflow *progressed = NULL;
    for (struct subflow *subflow = scheduler->subflows; subflow; subflow = subflow->next) {
        struct packet_list acked = {0};
        subflow_ack(subflow, ack, scheduler->backlogged, &acked, now);
        progressed = acked.first ? subflow : progressed;
        for (struct kept_packet *packet; (packet = packet_list_remove(&acked, NULL));) {
            if (subflow->path)
                path_acked(subflow->path, packet);
            kept_packet_free(&scheduler->memory, packet);
        }
    }
    return progressed;
}

/* Other connections need the memory. The queue goes first, and then what is in flight. */
static void shed(struct scheduler *scheduler)
{
    struct subflow *subflow = scheduler->subflows;
    while (buffer_account_is_overdrawn(&scheduler->memory)) {
        if (fq_codel_shorten(&scheduler->queue))
            continue;
        while (subflow && subflow->flight.bytes == 0)
            subflow = subflow->next;
        if (!subflow)
            return;
        give_up(scheduler, in_flight_take_oldest(&subflow->flight));
    }
}

void scheduler_advance(struct scheduler *scheduler, usec_t now)
{
    for (struct subflow *subflow = scheduler->subflows, *next; subflow; subflow = next) {
        next = subflow->next;
        struct packet_list lost = {0};
        subflow_advance(subflow, &lost, now);
        for (struct kept_packet *packet; (packet = packet_list_remove(&lost, NULL));)
            queue_lost(scheduler, packet, now);
        if (!subflow->path && (subflow->flight.bytes == 0 || subflow->probes > 0))
            end_subflow(scheduler, subflow, now);
    }
    shed(scheduler);
}

usec_t scheduler_deadline(const struct scheduler *scheduler)
{
    /* Waking for each packet would cost more than sending a few together. */
    usec_t deadline = scheduler->ready_at == NEVER ? NEVER : scheduler->ready_at + PACING_BURST / 2;
    for (const struct subflow *each = scheduler->subflows; each; each = each->next)
        deadline = earlier(deadline, subflow_deadline(each));
    return deadline;
}

bool scheduler_is_empty(const struct scheduler *scheduler)
{
    const struct subflow *busy = scheduler->subflows;
    while (busy && busy->flight.bytes == 0)
        busy = busy->next;
    return !busy && scheduler->queue.count == 0;
}
