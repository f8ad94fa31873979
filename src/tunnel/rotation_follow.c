/* How a client follows a rotation. It gives up an old key or location only when it has seen the new
 * one in use, so that neither end can strand the other by stopping half way. */
#include "dtlsvpn/tunnel/rotation.h"

static void retire(struct rotation *learned, const struct pin *key)
{
    if (!pin_is_set(key))
        return;
    memmove(learned->retired + 1, learned->retired, sizeof learned->retired - sizeof *key);
    learned->retired[0] = *key;
}

void rotation_follow_handshake(struct rotation *learned, const struct rotation_evidence *evidence)
{
    for (size_t layer = 0; layer < evidence->layer_count; layer++) {
        struct pin *next = &learned->next.keys[layer];
        if (!pin_is_set(next) || !pin_equal(next, &evidence->keys[layer]))
            continue;
        retire(learned, &learned->current.keys[layer]);
        learned->current.keys[layer] = *next;
        *next = (struct pin){0};
    }
}

/* Returns whether the server has changed this key since the handshake. */
static bool follow_key(struct rotation *learned, const struct rotation *announced,
                       const struct rotation_evidence *evidence, size_t layer)
{
    const struct pin *in_use = &evidence->keys[layer], *current = &announced->current.keys[layer];
    struct pin *next = &learned->next.keys[layer];
    if (rotation_has_retired(learned, current)) /* the message was held up on its way */
        return false;
    bool changed = !pin_equal(current, in_use);
    /* A CA vouches for a renewed certificate, and its predecessor may yet be needed again. */
    if (changed && evidence->proofs[layer] == PROOF_CERTIFICATE && !pin_equal(current, next))
        return true;
    const struct pin *coming = changed ? current : &announced->next.keys[layer];
    bool is_new = !pin_equal(coming, in_use) && !rotation_has_retired(learned, coming);
    *next = is_new ? *coming : (struct pin){0};
    if (pin_is_set(next))
        learned->current.keys[layer] = *in_use;
    return changed;
}

static void follow_location(struct rotation *learned, const struct rotation *announced,
                            bool at_next_location)
{
    struct location *next = &learned->next.location;
    bool has_moved = next->count > 0 && location_equal(next, &announced->current.location);
    if (has_moved && at_next_location)
        learned->current.location = *next;
    if (!has_moved || at_next_location || announced->next.location.count > 0)
        *next = announced->next.location;
}

bool rotation_follow_announcement(struct rotation *learned, const struct rotation *announced,
                                  const struct rotation_evidence *evidence)
{
    bool changed = false, whole = true;
    for (size_t layer = 0; layer < evidence->layer_count; layer++) {
        const struct pin *next = &announced->next.keys[layer];
        changed |= follow_key(learned, announced, evidence, layer);
        whole &= !pin_is_set(next) || pin_equal(next, &learned->next.keys[layer]) ||
                 pin_equal(next, &evidence->keys[layer]);
    }
    follow_location(learned, announced, evidence->at_next_location);
    learned->id = whole ? announced->id : 0;
    return changed;
}
