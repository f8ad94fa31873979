/* Chooses among pre-shared keys, and names and recognises a peer. */
#include "trust.h"

#include "hmac.h"
#include "library_ops.h"

#include <ctype.h>

bool trust_psk_hint(const struct engine *engine, const struct pin *psk, struct psk_hint *hint)
{
    uint8_t digest[SHA256_SIZE];
    struct bytes key = {psk->bytes, sizeof psk->bytes};
    if (!engine->context->ops->primitives->sha256(&key, 1, digest))
        return false;
    for (size_t i = 0; i < sizeof hint->text / 2; i++)
        snprintf(hint->text + 2 * i, 3, "%02X", digest[i]);
    return true;
}

void trust_follow_psk_hint(struct engine *engine, const char *hint)
{
    struct psk_hint next;
    engine->used_next_psk = hint && pin_is_set(&engine->next) &&
                            trust_psk_hint(engine, &engine->next, &next) &&
                            strcmp(hint, next.text) == 0;
    if (engine->used_next_psk)
        engine->expected = engine->next;
}

void trust_label_by_key(struct engine *engine)
{
    snprintf(engine->peer_label, sizeof engine->peer_label, "key %s", pin_text(&engine->peer).text);
}

static bool is_plain(const char *name)
{
    while (isalnum((unsigned char)*name) || (*name != '\0' && strchr("._-@", *name)))
        name++;
    return *name == '\0';
}

/* A label that had to be cut ends in dots, so that nobody pastes it. */
void trust_label_by_subject(struct engine *engine, const char *name, const char *subject)
{
    static const char cut[] = "...";
    char *label = engine->peer_label;
    bool by_name = name && is_plain(name);
    if (snprintf(label, PEER_LABEL_SIZE, by_name ? "name \"%s\"" : "subject \"%s\"",
                 by_name ? name : subject) < PEER_LABEL_SIZE)
        return;
    char *end = label + PEER_LABEL_SIZE - sizeof cut;
    while ((*end & 0xc0) == 0x80) /* within a character */
        end--;
    stpcpy(end, cut);
}

bool trust_is_expected(struct engine *engine)
{
    if (!engine->pinned)
        return true;
    if (pin_is_set(&engine->peer_subject) && pin_equal(&engine->peer_subject, &engine->expected))
        engine->peer = engine->peer_subject;
    return pin_equal(&engine->peer, &engine->expected) || pin_equal(&engine->peer, &engine->next);
}
