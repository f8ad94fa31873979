/* Reports a client's lists of bonded paths, and tells a bond's copies from its retransmissions. */
#include "tracer_state.h"

#include "dtlsvpn/multipath/packet_number.h"

/* Behind a NAT that has picked another port, several paths have had the id. */
static const struct traced_path *path_with_id(const struct conversation *conversation, uint16_t id)
{
    const struct traced_path *found = NULL;
    for (const struct traced_path *each = conversation->paths; each; each = each->next)
        if (each->id == id && id != 0 && (!found || each->heard_at >= found->heard_at))
            found = each;
    return found;
}

static void report_list(struct tracer *tracer, const struct conversation *conversation,
                        const struct bond_list *list)
{
    json_t *paths = json_array();
    char text[PATHS_MAX * sizeof ", path 18446744073709551615"] = "no path";
    size_t used = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct traced_path *path = path_with_id(conversation, list->ids[i]);
        json_array_append_new(paths, path ? handovers_path_fields(path->number, &path->ends)
                                          : json_null());
        const char *comma = i > 0 ? ", " : "";
        used +=
            (size_t)(path ? snprintf(text + used, sizeof text - used, "%spath %" PRIu64, comma,
                                     path->number)
                          : snprintf(text + used, sizeof text - used, "%san unseen path", comma));
    }
    const char *mode = multipath_mode_name(list->mode);
    timeline_event(&tracer->timeline, heading_now(tracer, conversation, "bond"),
                   json_pack("{ss so}", "mode", mode, "paths", paths),
                   "client bonds %s (multipath = %s)", text, mode);
}

/* A list goes on each path that it names, and the first comes before any heartbeat. */
void bonds_take_list(struct tracer *tracer, const struct seen_record *seen,
                     const struct bond_list *list)
{
    struct conversation *conversation = seen->path->conversation;
    if (list->count == 1)
        seen->path->id = list->ids[0];
    if (conversation->bonded && (int16_t)(list->serial - conversation->bond_serial) <= 0)
        return;
    conversation->bonded = true;
    conversation->bond_serial = list->serial;
    report_list(tracer, conversation, list);
}

/* A copy leaves right behind its original, so on each path only a retransmission goes back to a
 * lower id. That holds wherever the capture is made, and however the paths' delays differ. */
bool bonds_note_id(const struct seen_record *seen, uint32_t id)
{
    struct path_traffic *direction = &seen->path->directions[seen->sender];
    if (direction->has_highest_id &&
        ((direction->highest_id - id) & PACKET_ID_MASK) < PACKET_IDS_KEPT)
        return false;
    direction->has_highest_id = true;
    direction->highest_id = id;
    return seen->path->conversation->bonded;
}
