/* One DTLS handshake, from the first hello to a session.
 *
 * The costly steps run as jobs. The owner feeds in records and, once there is work, begins a job.
 * Any thread may then run it, after which the owner ends it. During a job, the owner may only feed
 * the handshake. The owner also keeps the time: it retransmits the flight when no answer comes. */
#pragma once

#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/dtls/session.h"

struct handshake_setup {
    const struct dtls_context *context;
    /* Only the outermost layer has CIDs, heartbeats and a cookie. A server's caller checks that. */
    bool outermost;
    struct cid cid; /* the one that this end wants to receive */
    /* These six are a client's. */
    uint64_t instance;
    struct packet_ids first_ids;
    uint8_t former_node;
    uint64_t first_sequence; /* of its records in clear */
    uint64_t clear_instance; /* for an outermost hello; it counts only with a server of version 1 */
    struct pin secret;       /* the stored one, or zeros */
    uint8_t layer_count;
    /* The peer's key. If NULL, any key will do, and the owner judges it in the finished session. */
    const struct pin *expected;
    struct pin next; /* a client takes this one too, while the server rotates its keys; or zeros */
};

enum handshake_state {
    HANDSHAKE_WAITING,
    HANDSHAKE_ADVANCED, /* there is a new flight to send */
    HANDSHAKE_DONE,
    HANDSHAKE_FAILED, /* the flight may hold an alert, to send once */
};

enum handshake_fault {
    FAULT_OTHER,
    FAULT_KEY_REFUSED,         /* the peer refuses our key */
    FAULT_WRONG_KEY,           /* the peer's key is not the expected one; the reason is its label */
    FAULT_UNTRUSTED,           /* no authority vouches for the peer under that name */
    FAULT_CERTIFICATE_REFUSED, /* the peer refuses our certificate; the reason says why */
    FAULT_DATES,               /* by this end's clock, the peer's certificate is not valid now */
};

enum { PEER_LABEL_SIZE = 400 };

struct handshake_failure {
    enum handshake_fault fault;
    char reason[160 + PEER_LABEL_SIZE];
};

struct handshake;

MUST_CHECK struct handshake *handshake_new(const struct handshake_setup *setup);
/* Not while a job is running. Accepts NULL. */
void handshake_free(struct handshake *handshake);

/* Keeps a copy of the record for the next job. False if too much is waiting already. */
MUST_CHECK bool handshake_feed(struct handshake *handshake, const struct record *record);

bool handshake_has_job(const struct handshake *handshake);

/* Returns true if there is work and no job yet. A job has then begun. */
MUST_CHECK bool handshake_begin_job(struct handshake *handshake);
void handshake_run_job(struct handshake *handshake);
MUST_CHECK enum handshake_state handshake_end_job(struct handshake *handshake);

void handshake_send_flight(struct handshake *handshake, const struct flight_sink *sink);

/* After HANDSHAKE_DONE. The peer has proved that it holds this key. */
const struct pin *handshake_peer(const struct handshake *handshake);

/* For a client that a CA vouches for, that is the pin of its name, if it has one. This is the pin
 * of its subject, or NULL; and the second has the session know the client by that instead. */
const struct pin *handshake_peer_subject(const struct handshake *handshake);
void handshake_know_by_subject(struct handshake *handshake);

/* The peer for people: `key sha256:...`, `name "..."` or `subject "..."`. */
const char *handshake_peer_label(const struct handshake *handshake);

/* After HANDSHAKE_DONE: whether the pre-shared key was `next`. */
bool handshake_used_next_psk(const struct handshake *handshake);

/* After HANDSHAKE_DONE, for a server's outermost layer: ends the key exchange with what it stores
 * for that client, or zeros. After a failure, the flight holds an alert. */
MUST_CHECK bool handshake_answer(struct handshake *handshake, const struct pin *secret,
                                 struct cid_prefix prefix);

/* After HANDSHAKE_DONE, one of these two. A server's last flight is still unsent: it goes with the
 * session, or is replaced by the alert. */
MUST_CHECK struct session *handshake_accept(struct handshake *handshake);
void handshake_refuse(struct handshake *handshake, enum alert alert);

/* After HANDSHAKE_FAILED. */
const struct handshake_failure *handshake_failure(const struct handshake *handshake);
