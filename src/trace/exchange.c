/* Reads an offer and an answer without checking them, which is the ends' job. */
#include "exchange.h"

/* The start of a message, if the record holds it; else a failed reader. */
static struct reader first_part(const struct plaintext *plaintext)
{
    struct reader reader = reader_of(span_bytes(plaintext->content));
    uint8_t index = read_u8(&reader), count = read_u8(&reader);
    reader.failed |= plaintext->type != CONTENT_DATA || index != 0 || count == 0;
    return reader;
}

bool exchange_read_offer(const struct plaintext *plaintext, struct features *features)
{
    struct reader reader = first_part(plaintext);
    read_u8(&reader); /* the flags */
    features_read_client(features, &reader);
    return !reader.failed;
}

bool exchange_read_answer(const struct plaintext *plaintext, enum post_quantum *protection)
{
    struct reader reader = first_part(plaintext);
    uint8_t choice = read_u8(&reader);
    if (reader.failed || choice > POST_QUANTUM_ML_KEM)
        return false;
    *protection = (enum post_quantum)choice;
    return true;
}
