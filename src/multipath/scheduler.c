/* Moves packets from the flow queues to the subflows, and lost ones back to be retransmitted. */
#include "dtlsvpn/multipath/scheduler.h"

#include "subflow_use.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/packet_number.h"
#include "dtlsvpn/packet/ip.h"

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
    scheduler->queue.drops->count[DROP_GIVEN_UP] += !packet->is_spare;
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
    if (packet->is_spare || packet->losses >= TRANSMISSIONS_MAX || is_too_old(scheduler, packet)) {
        give_up(scheduler, packet);
        return;
    }
    fq_codel_add_lost(&scheduler->queue, packet, now);
    scheduler->backlogged = true;
}

static struct kept_packet *take_copy(struct scheduler *scheduler, struct subflow *subflow)
{
    struct kept_packet *copy = subflow->use.copy;
    subflow->use.copy = NULL;
    scheduler->copies--;
    return copy;
}

static void retire(struct scheduler *scheduler, struct subflow *subflow)
{
    subflow->path = NULL;
    if (subflow->use.copy)
        give_up(scheduler, take_copy(scheduler, subflow));
}

static void end_subflow(struct scheduler *scheduler, struct subflow *subflow, usec_t now)
{
    for (struct kept_packet *packet; (packet = in_flight_take_oldest(&subflow->flight));)
        queue_lost(scheduler, packet, now);
    retire(scheduler, subflow);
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
    const struct path_set *allowed = &scheduler->allowed;
    struct path_selection *selection = &scheduler->selection;
    *selection = (struct path_selection){.mode = allowed->mode, .demand_since = now};
    for (size_t i = 0; i < allowed->count; i++) {
        struct subflow *subflow = scheduler->subflows;
        while (subflow && !runs_on(subflow, allowed->paths[i]))
            subflow = subflow->next;
        if (!subflow && (subflow = malloc(sizeof *subflow)) != NULL) {
            subflow_init(subflow, allowed->paths[i], scheduler->toward_server, now);
            LL_PREPEND(scheduler->subflows, subflow);
        }
        if (subflow)
            selection->subflows[selection->count++] = subflow;
    }
}

void scheduler_set_paths(struct scheduler *scheduler, const struct path_set *paths, bool failed,
                         usec_t now)
{
    size_t retired = 0;
    for (struct subflow *subflow = scheduler->subflows, *next; subflow; subflow = next) {
        next = subflow->next;
        bool allowed = false;
        for (size_t i = 0; i < paths->count; i++)
            allowed |= runs_on(subflow, paths->paths[i]);
        if (!allowed && (failed || ++retired > PATHS_MAX))
            end_subflow(scheduler, subflow, now);
        else if (!allowed)
            retire(scheduler, subflow);
        else if (failed && (paths->count == 1 || subflow->probes > 0))
            subflow_probe_now(subflow); /* it may only have stalled, and still deliver it all */
    }
    scheduler->allowed = *paths;
    scheduler->queue.sparse_first = paths->mode == MULTIPATH_FAILOVER && paths->count > 1;
    provide_subflows(scheduler, now);
    if (failed)
        scheduler->moved_at = now;
}

void scheduler_abandon(struct scheduler *scheduler, const struct path *path, usec_t now)
{
    struct subflow *subflow;
    LL_SEARCH_SCALAR(scheduler->subflows, subflow, path, path);
    if (subflow)
        end_subflow(scheduler, subflow, now);
}

static bool is_bond(const struct path_selection *selection)
{
    return selection->count > 1 && selection->mode != MULTIPATH_FAILOVER;
}

/* The flows inside need a queue in proportion to their round trip, to keep the link busy after they
 * have backed off. A repair, too, stops a flow for a round trip and then releases a burst. */
static struct codel_settings codel_settings_for(const struct scheduler *scheduler,
                                                const struct subflow *chosen, usec_t now)
{
    bool settled = false, starting = false;
    usec_t rtt = 0;
    for (size_t i = 0; i < scheduler->selection.count; i++) {
        const struct subflow *each = scheduler->selection.subflows[i];
        if (each != chosen && (!is_bond(&scheduler->selection) || each->use.lagging_since > 0 ||
                               each->use.delay == NEVER))
            continue;
        rtt = later(rtt, each->rtt.smoothed * (now - each->lost_at < LOSS_LIFETIME ? 2 : 1));
        settled |= subflow_is_settled(each, now);
        starting |= each != chosen && each->congestion.mode == CONGESTION_STARTUP;
    }
    bool limited = scheduler->limited_at > 0 && now - scheduler->limited_at < FULL_GAP_MAX;
    if ((!limited && (!settled || starting)) || now - scheduler->moved_at < CODEL_PAUSE_AFTER_MOVE)
        return (struct codel_settings){NEVER, CODEL_INTERVAL_MIN};
    usec_t least = path_is_tcp(chosen->path) ? CODEL_INTERVAL_MIN_TCP : CODEL_INTERVAL_MIN;
    return (struct codel_settings){later(rtt, CODEL_TARGET_MIN),
                                   later(CODEL_INTERVAL_RTTS * rtt, least)};
}

static bool is_sparse(const struct flow_queue *flow, usec_t now)
{
    return flow_queue_is_sparse(flow, now) && now >= flow->bulk_until;
}

/* A fast flow that pauses still has packets waiting or under way, which the next must not pass. */
static void notice_bulk(struct flow_queue *flow, usec_t now)
{
    if (!flow_queue_is_sparse(flow, now) || (now < flow->bulk_until && flow->bytes > 0))
        flow->bulk_until = now + BULK_PAUSE_MAX;
}

static bool waits_for_order(const struct scheduler *scheduler, const struct kept_packet *packet,
                            bool sparse)
{
    return packet->order == ORDER_ALWAYS ||
           (!sparse && (packet->order != ORDER_IF_BONDED || is_bond(&scheduler->selection)));
}

/* Numbers are given only now, so that what the queue drops leaves no gap to wait for. */
static void give_number(struct scheduler *scheduler, struct kept_packet *packet,
                        struct flow_queue *flow, usec_t now)
{
    notice_bulk(flow, now);
    struct packet_number number = {.id = scheduler->next_id++};
    if (packet->order != ORDER_NEVER) {
        uint32_t distance = number.id - flow->last_id;
        if (flow->has_last_id && distance <= PACKET_DISTANCE_MAX &&
            waits_for_order(scheduler, packet, is_sparse(flow, now)))
            number.distance = (uint16_t)distance;
        flow->last_id = number.id;
        flow->has_last_id = true;
    }
    struct writer writer = writer_of(packet->content, PACKET_NUMBER_SIZE);
    packet_number_write(&writer, number);
    packet->is_numbered = true;
}

static enum packet_class class_of(const struct flow_queue *flow, usec_t now)
{
    const struct kept_packet *packet = flow_queue_head(flow);
    if (packet->order == ORDER_NEVER && !packet->is_real_time)
        return CLASS_TCP_ACK;
    /* A transfer begins as a sparse flow, but TCP would end its slow start if the delay then rose.
     */
    bool is_transfer = packet->order == ORDER_ALWAYS && packet->size >= BULK_PACKET_MIN;
    if (is_sparse(flow, now) && !is_transfer)
        return CLASS_SPARSE;
    if (packet->is_numbered)
        return CLASS_REPEAT;
    return packet->is_real_time ? CLASS_REAL_TIME : CLASS_BULK;
}

static struct send_request next_request(struct scheduler *scheduler, usec_t now)
{
    const struct flow_queue *flow = fq_codel_next(&scheduler->queue);
    return (struct send_request){.kind = class_of(flow, now),
                                 .urgency = flow->is_new            ? URGENCY_SPARSE
                                            : scheduler->backlogged ? URGENCY_BACKLOG
                                                                    : URGENCY_FRESH,
                                 .size = flow_queue_head(flow)->size,
                                 .queued = scheduler->queue.bytes,
                                 .backlogged = scheduler->backlogged};
}

/* A call is a sparse flow of UDP that keeps on sending. */
static void notice_call(struct scheduler *scheduler, struct flow_queue *flow,
                        struct kept_packet *packet, usec_t now)
{
    if (!ip_is_udp(kept_packet_ip(packet)))
        return;
    if (now > flow->steady_until)
        flow->steady_since = now;
    flow->steady_until = now + CALL_GAP_MAX;
    if (now - flow->steady_since >= CALL_TIME_MIN)
        scheduler->selection.call_until = now + CALL_SILENCE_MAX;
}

static void make_copies(struct scheduler *scheduler, const struct send_request *request,
                        const struct transmission *original, usec_t now)
{
    struct subflow *copiers[PATHS_MAX];
    size_t count =
        path_selection_copiers(&scheduler->selection, request, original->subflow, copiers, now);
    for (size_t i = 0; i < count; i++) {
        struct kept_packet *copy = kept_packet_clone(&scheduler->memory, original->packet);
        if (!copy)
            return;
        copy->is_spare = true;
        copiers[i]->use.copy = copy;
        scheduler->copies++;
    }
}

static struct transmission next_copy(struct scheduler *scheduler)
{
    struct subflow *const *holder = scheduler->selection.subflows;
    while (!(*holder)->use.copy)
        holder++;
    return (struct transmission){take_copy(scheduler, *holder), *holder, false};
}

/* A packet that is stuck on one path goes on another too, before its flow has waited for long. */
static bool next_reinjection(struct scheduler *scheduler, struct transmission *transmission,
                             usec_t now)
{
    for (struct subflow *stuck = scheduler->subflows; stuck; stuck = stuck->next) {
        struct subflow *helper = path_selection_helper(
            &scheduler->selection, stuck, scheduler->queue.bytes, &scheduler->ready_at, now);
        struct kept_packet *clone =
            helper && !is_too_old(scheduler, stuck->flight.needed)
                ? kept_packet_clone(&scheduler->memory, stuck->flight.needed)
                : NULL;
        if (clone) {
            in_flight_release(&stuck->flight);
            *transmission = (struct transmission){clone, helper, true};
            return true;
        }
    }
    return false;
}

/* That is no backlog, which would have the link taken for full. */
static bool exceeds_rate(struct scheduler *scheduler, usec_t now)
{
    usec_t ready_at = rate_limit_ready_at(&scheduler->rate, RATE_LIMIT_BURST);
    if (now >= ready_at)
        return false;
    scheduler->ready_at = earlier(scheduler->ready_at, ready_at);
    scheduler->limited_at = now;
    return true;
}

bool scheduler_next(struct scheduler *scheduler, struct transmission *transmission, usec_t now)
{
    struct path_selection *selection = &scheduler->selection;
    scheduler->ready_at = NEVER;
    if (scheduler->copies > 0) {
        *transmission = next_copy(scheduler);
        return true;
    }
    if (selection->count < scheduler->allowed.count) /* memory was short */
        provide_subflows(scheduler, now);
    if (selection->mode != MULTIPATH_FAILOVER && next_reinjection(scheduler, transmission, now))
        return true;
    while (scheduler->queue.count > 0) {
        scheduler->used_at = now;
        if (exceeds_rate(scheduler, now))
            break;
        struct send_request request = next_request(scheduler, now);
        struct subflow *subflow =
            scheduler->acknowledged
                ? path_selection_choose(selection, &request, &scheduler->ready_at, now)
                : selection->subflows[0];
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
        if (!packet->is_numbered)
            rate_limit_charge(&scheduler->rate, packet->size, now);
        if (scheduler->acknowledged && !packet->is_numbered)
            give_number(scheduler, packet, flow, now);
        if (is_bond(selection) && request.kind == CLASS_SPARSE)
            notice_call(scheduler, flow, packet, now);
        if (is_bond(selection))
            make_copies(scheduler, &request, transmission, now);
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

const struct subflow *scheduler_ack(struct scheduler *scheduler, const struct ack *ack,
                                    const struct path *from, usec_t now)
{
    const struct subflow *progressed = NULL;
    for (struct subflow *subflow = scheduler->subflows; subflow; subflow = subflow->next) {
        struct packet_list acked = {0};
        bool spills = is_bond(&scheduler->selection) && is_full(subflow, now);
        subflow_ack(subflow, ack, scheduler->backlogged || spills, &acked, now);
        progressed = acked.first ? subflow : progressed;
        subflow->round.detoured |= acked.first && from != subflow->path;
        for (struct kept_packet *packet; (packet = packet_list_remove(&acked, NULL));) {
            if (subflow->path)
                path_acked(subflow->path, packet);
            kept_packet_free(&scheduler->memory, packet);
        }
    }
    scheduler->selection.surveyed_at = 0;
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

static void couple_drain_tests(struct path_selection *selection, usec_t now)
{
    for (size_t i = 0; i < selection->count; i++) {
        const struct congestion *testing = &selection->subflows[i]->congestion;
        for (size_t j = 0; testing->drain.started_at == now && j < selection->count; j++)
            congestion_join_drain_test(&selection->subflows[j]->congestion, testing, now);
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
    if (is_bond(&scheduler->selection))
        couple_drain_tests(&scheduler->selection, now);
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
    while (busy && !busy->flight.needed)
        busy = busy->next;
    return !busy && scheduler->queue.count == 0;
}
