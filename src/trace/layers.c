/* Peels application data, layer by layer and piece by piece, and counts what is at its heart. */
#include "tracer_state.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/tunnel/message.h"

/* Application data, and the innermost of the layers that were around it. */
struct parcel {
    struct generation *layer;
    struct span content;
};

enum opening_result layers_open(struct tracer *tracer, struct generation *layer, enum sender sender,
                                const struct glimpse *glimpse, struct plaintext *plaintext)
{
    struct story *story = layer->story;
    enum opening_result result =
        generation_open(layer, sender, tracer->options.keylog, glimpse, plaintext);
    if (result == RECORD_WRONG_KEY && !tracer->warned_of_key)
        log_line("warning: the key log's secret for layer %zu of connection #%" PRIu64
                 " does not open its records; is it this capture's?",
                 layer->layer + 1, story->number);
    tracer->warned_of_key |= result == RECORD_WRONG_KEY;
    story->forged += result == RECORD_FORGED;
    if (result == RECORD_OPENED)
        story->layers_opened = MAX(story->layers_opened, layer->layer + 1);
    return result;
}

static struct course *course_of(const struct sighting *sighting)
{
    return &sighting->generation->story->courses[sighting->sender];
}

static bool holds(const struct parcel *parcel, enum data_kind kind)
{
    return parcel->content.size > 0 && parcel->content.data[0] >> 4 == kind;
}

/* Takes a record that was inside another. If it is new and holds data, that becomes the parcel,
 * which is empty otherwise. */
static void unwrap(struct tracer *tracer, const struct sighting *sighting, struct generation *layer,
                   const struct glimpse *glimpse, struct parcel *parcel)
{
    const struct record_header *header = &glimpse->record.header;
    struct plaintext plaintext;
    enum opening_result result = layers_open(tracer, layer, sighting->sender, glimpse, &plaintext);
    *parcel = (struct parcel){.layer = layer};
    if (result == RECORD_FORGED ||
        !strand_accept(&layer->strands[sighting->sender], header->sequence))
        return;

    bool opened = result == RECORD_OPENED;
    handshakes_take_protected(tracer, sighting, layer, opened ? &plaintext : NULL);
    if (opened && plaintext.type == CONTENT_DATA)
        parcel->content = plaintext.content;
    else if (!opened && header->type == CONTENT_DATA)
        course_of(sighting)->sealed++;
}

/* Pieces make up a record of the outermost layer, which may be under older keys than they are. */
static void reassemble(struct tracer *tracer, const struct sighting *sighting,
                       const struct piece *piece, struct parcel *parcel)
{
    struct course *course = course_of(sighting);
    struct span whole = story_add_piece(&tracer->stories, course, piece, tracer->now);
    course->pieces++;
    parcel->content.size = 0;

    struct glimpse glimpse;
    if (!record_read(&whole, sighting->glimpse.record.header.cid.size, &glimpse.record))
        return;
    glimpse.body_captured = glimpse.record.body.size;
    struct generation *generation =
        stories_find_cid(&tracer->stories, sighting->sender, glimpse.record.header.cid);
    if (generation && generation->story == sighting->generation->story)
        unwrap(tracer, sighting, generation, &glimpse, parcel);
}

/* As for dtlsvpnd, a parcel holds any records in clear and then at most one that is protected.
 * Returns whether that one is application data, which an inner layer's header does not hide. */
static bool peel(struct tracer *tracer, const struct sighting *sighting, struct parcel *parcel)
{
    struct generation *outer = parcel->layer;
    struct span rest = parcel->content;
    parcel->content.size = 0;
    for (struct glimpse glimpse; record_read(&rest, 0, &glimpse.record);) {
        glimpse.body_captured = glimpse.record.body.size;
        if (glimpse.record.header.epoch == 0) {
            handshakes_take_inner(tracer, sighting, outer, &glimpse);
            continue;
        }
        bool data = glimpse.record.header.type == CONTENT_DATA;
        if (outer->inner)
            unwrap(tracer, sighting, outer->inner, &glimpse, parcel);
        else
            course_of(sighting)->sealed += data;
        return data;
    }
    return false;
}

static void count_innermost(struct course *course, const struct parcel *parcel)
{
    struct message message;
    if (holds(parcel, DATA_IPV4) || holds(parcel, DATA_IPV6))
        course->packets++;
    else if (message_read(span_bytes(parcel->content), &message))
        course->settings +=
            message.type == MESSAGE_SETTINGS_WANTED || message.type == MESSAGE_SETTINGS;
}

bool layers_take_data(struct tracer *tracer, const struct sighting *sighting, struct span content)
{
    struct parcel parcel = {sighting->generation, content};
    struct message message;
    if (message_read(span_bytes(content), &message) && message.type == MESSAGE_PIECE)
        reassemble(tracer, sighting, &message.piece, &parcel);
    while (holds(&parcel, DATA_INNER_LAYER))
        if (!peel(tracer, sighting, &parcel))
            return false;
    if (parcel.layer->layer + 1 >= sighting->generation->features.layer_count)
        count_innermost(course_of(sighting), &parcel);
    return true;
}
