/* Both ends of one outermost handshake, with no network and no time: the test carries the records.
 *
 * All pairs have the same Connection IDs and the same cookie, so only cryptography can tell one
 * connection's records from another's. */
#pragma once

#include "raw_client.h"

/* Each has a key. The server registers all of them. */
enum party { ALICE, BOB, MALLORY, REAL_SERVER, PARTY_END };

enum flight_name {
    FLIGHT_FIRST_HELLO,
    FLIGHT_COOKIE,
    FLIGHT_CLIENT_HELLO,
    FLIGHT_SERVER_HELLO,
    FLIGHT_OFFER,  /* behind the client's Finished */
    FLIGHT_ANSWER, /* behind the server's */
    FLIGHT_END,
};

/* Arrays of two are by the direction in which an end sends. */
struct pair_options {
    enum party client;
    bool mallory_serves; /* and the client trusts her */
    enum post_quantum_policy policies[2];
    uint8_t secrets[2]; /* each byte of the stored secret; 0 for none */
    bool allows_old_server;
    bool plain_handshake;
};

struct records {
    struct capture each[32];
    size_t count;
};

struct pair_end {
    struct dtls_context *context;
    struct handshake *handshake;
    enum handshake_state state;
    struct session *session; /* once it is done */
    size_t cid_size;         /* on its records */
    struct records unsent;
    struct span sent;          /* all that it has ever written */
    struct key_source secret;  /* of the handshake, from the key log */
    struct key_source traffic; /* the same */
    uint64_t forged;           /* records, in its name */
};

struct pair {
    struct pair_options options;
    struct pair_end ends[2];
    uint64_t instance; /* the client's; no other pair's */
    struct packet_ids first_ids;
    bool has_hello; /* with a cookie */
};

const struct identity *party_identity(enum party party);
struct pin party_pin(enum party party);
struct pin stored_secret(uint8_t each_byte);

/* Runs undisturbed until that flight has been written, and leaves it unsent. */
struct pair *pair_new(struct pair_options options, enum flight_name until);
void pair_free(struct pair *pair);

static inline enum direction direction_of(enum flight_name flight)
{
    return flight % 2 == 0 ? UP : DOWN;
}

static inline enum direction opposite(enum direction direction)
{
    return direction == UP ? DOWN : UP;
}

void records_insert(struct records *records, size_t index, const struct capture *record);
void records_remove(struct records *records, size_t index);
struct record record_in(struct capture *capture, enum direction direction);

/* Hands over what is unsent in that direction, with a job for each record. */
void pair_carry(struct pair *pair, enum direction direction);
/* The same both ways, until nothing is left. */
void pair_finish(struct pair *pair);
/* As when an end's timer runs out. */
void pair_retransmit(struct pair *pair, enum direction direction);

/* Whether both ends are done, each can read the other, and the server knows the right client. */
bool pair_agrees(const struct pair *pair);
/* Why the end that sends in this direction has given up, or "". */
const char *pair_failure(const struct pair *pair, enum direction direction);

/* For a party that knows the handshake's master secret */

enum { PART_SIZE = 400, PAIR_MESSAGE_MAX = 8 * PART_SIZE };

/* An offer or an answer. */
struct pair_message {
    size_t size;
    uint8_t bytes[PAIR_MESSAGE_MAX];
};

/* Takes the message's parts out of the unsent flight. */
struct pair_message pair_take_message(struct pair *pair, enum direction direction);
/* These add to the unsent flight, under the handshake's keys. */
void pair_put_message(struct pair *pair, enum direction direction,
                      const struct pair_message *message);
void pair_put_record(struct pair *pair, enum direction direction, uint8_t type,
                     struct bytes content);

/* Whether this process can test the KEM. It must if the environment has EXPECT_ML_KEM. */
bool can_test_ml_kem(void);

/* For a client with a stored secret. */
static inline enum post_quantum strongest(void)
{
    return can_test_ml_kem() ? POST_QUANTUM_ML_KEM : POST_QUANTUM_PSK;
}
