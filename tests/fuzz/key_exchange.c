/* A target for the offer, the answer and their parts. It holds the keys of a real handshake, and
 * makes what it likes of the real message. */
#include "../sim/handshake_pair.h"
#include "fuzz.h"

enum { STEPS_MAX = 100, CONTENT_MAX = 1500 };

/* The first byte. */
enum { TO_CLIENT = 1, HAS_SECRET = 2, SERVER_SAYS_OFF = 4 };

enum step { STEP_SEND, STEP_FLIP, STEP_REPLACE, STEP_RECORD, STEP_CARRY, STEP_COUNT };

static void flip(struct pair_message *message, struct reader *input)
{
    size_t offset = read_u16(input);
    struct bytes mask = take_part(input);
    for (size_t i = 0; i < mask.size && message->size > 0; i++)
        message->bytes[(offset + i) % message->size] ^= mask.data[i];
}

/* Puts new bytes in the place of a stretch of any size. */
static void replace(struct pair_message *message, struct reader *input)
{
    const struct pair_message old = *message;
    size_t start = read_u16(input) % (old.size + 1);
    size_t end = start + read_u16(input) % (old.size - start + 1);
    struct bytes added = take_part(input);
    struct writer writer = {message->bytes, .size = start, .capacity = sizeof message->bytes};
    if (added.size > 0)
        write_bytes(&writer, added.data, added.size);
    write_bytes(&writer, old.bytes + end, old.size - end);
    message->size = writer.size;
}

static void put_record(struct pair *pair, enum direction direction, struct reader *input)
{
    uint8_t type = read_u8(input);
    struct bytes content = take_part(input);
    content.size = MIN(content.size, (size_t)CONTENT_MAX);
    pair_put_record(pair, direction, type, content);
}

static void play(struct pair *pair, enum direction direction, struct reader *input)
{
    struct pair_message message = pair_take_message(pair, direction);
    const struct records *unsent = &pair->ends[direction].unsent;
    for (size_t i = 0; i < STEPS_MAX && input->left > 0; i++) {
        enum step step = read_u8(input) % STEP_COUNT;
        if (step == STEP_SEND)
            pair_put_message(pair, direction, &message);
        else if (step == STEP_FLIP)
            flip(&message, input);
        else if (step == STEP_REPLACE)
            replace(&message, input);
        else if (step == STEP_RECORD)
            put_record(pair, direction, input);
        if (step == STEP_CARRY || unsent->count > COUNT_OF(unsent->each) / 2) {
            pair_carry(pair, direction);
            pair->ends[opposite(direction)].unsent.count = 0;
        }
    }
    pair_carry(pair, direction);
}

/* If its victim gets done, that is with the real peer and the real keys. */
bool fuzz_key_exchange(struct reader *input)
{
    uint8_t flags = read_u8(input), secret = flags & HAS_SECRET;
    enum flight_name flight = flags & TO_CLIENT ? FLIGHT_ANSWER : FLIGHT_OFFER;
    struct pair_options options = {.policies[DOWN] = flags & SERVER_SAYS_OFF ? POST_QUANTUM_OFF
                                                                             : POST_QUANTUM_AUTO,
                                   .secrets = {secret, secret}};
    struct pair *pair = pair_new(options, flight);
    play(pair, direction_of(flight), input);

    bool accepted = pair->ends[opposite(direction_of(flight))].session != NULL;
    if (accepted && flight == FLIGHT_OFFER) {
        pair->ends[DOWN].unsent.count = 0;
        pair_retransmit(pair, DOWN);
        pair_carry(pair, DOWN);
    }
    quick_assert(!accepted || pair_agrees(pair));
    pair_free(pair);
    return accepted;
}
