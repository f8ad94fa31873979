/* Opens records with the daemon's record layer, or measures those that stay closed. */
#include "generation.h"

enum { USUAL_TAG_SIZE = 16, RECORD_NUMBER_OFFSET = 3, RECORD_NUMBER_SIZE = 8 };

static bool has_key(struct generation *generation, enum sender sender, struct keylog *keylog)
{
    struct strand *strand = &generation->strands[sender];
    return strand->key.aead ||
           (keylog && generation->source.suite && keylog_find(keylog, &generation->source) &&
            record_key_init(&strand->key, &generation->source, sender, &strand->cid));
}

enum opening_result generation_open(struct generation *generation, enum sender sender,
                                    struct keylog *keylog, const struct glimpse *glimpse,
                                    struct plaintext *plaintext)
{
    if (!glimpse_is_whole(glimpse) || !has_key(generation, sender, keylog))
        return RECORD_CLOSED;
    if (record_key_open(&generation->strands[sender].key, &glimpse->record, plaintext)) {
        generation->opened = true;
        return RECORD_OPENED;
    }
    return generation->opened ? RECORD_FORGED : RECORD_WRONG_KEY;
}

/* Our AES-GCM records give themselves away: their explicit nonce repeats the record's number. */
static size_t guess_nonce_size(const struct glimpse *glimpse)
{
    const struct record *record = &glimpse->record;
    size_t shown = MIN(glimpse->body_captured, (size_t)RECORD_NUMBER_SIZE);
    return memcmp(record->body.data, record->whole.data + RECORD_NUMBER_OFFSET, shown) == 0
               ? RECORD_NUMBER_SIZE
               : 0;
}

size_t generation_content_size(const struct generation *generation, const struct glimpse *glimpse)
{
    const struct suite *suite = generation->source.suite;
    const struct record *record = &glimpse->record;
    size_t overhead = suite ? suite->explicit_nonce_size + suite->tag_size
                            : guess_nonce_size(glimpse) + USUAL_TAG_SIZE;
    if (record->header.type == CONTENT_CID)
        overhead++; /* the real type */
    return record->body.size - MIN(overhead, record->body.size);
}

/* A record on a slow standby may be further behind than the window reaches. */
bool strand_accept(struct strand *strand, uint64_t sequence)
{
    return sequence + REPLAY_WINDOW_SIZE >= strand->recent.end
               ? replay_window_accept(&strand->recent, sequence)
               : replay_list_accept(&strand->late, sequence);
}
