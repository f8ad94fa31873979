/* Feeds a tracer the packets of both ends of connections, and collects its output. */
#pragma once

#include "trace/tracer.h"

#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/dtls/post_quantum.h"
#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/tunnel/message.h"

#include <jansson.h>

#define UP   SENT_BY_CLIENT
#define DOWN SENT_BY_SERVER

enum { FIXTURE_DATAGRAM_MAX = 16384, FIXTURE_CLIENT_PORT = 40000 };

struct fixture {
    struct tracer *tracer;
    struct tracer_options options;
    char *output;
    size_t output_size;
    FILE *keylog;
    usec_t now;
    size_t snap_length; /* 0 for whole packets */
    bool fragments;     /* packets are first fragments */
    uint64_t noise;     /* unless 0, the state of a generator that damages packets */
    json_t *events;     /* after fixture_end() */
};

/* The keys of one handshake. The test sets the first fields. */
struct test_session {
    uint64_t instance;
    const char *suite;       /* NULL for the default */
    uint16_t seed;           /* of its randoms, secret and CIDs */
    uint8_t cid_sizes[2];    /* by sender; 0 for dtlsvpnd's */
    uint8_t layer_count;     /* that its hellos announce */
    uint8_t space;           /* the number space of its next records */
    uint8_t version;         /* that the server chooses; 0 for the latest */
    bool old_client;         /* it knows no later version than that */
    uint64_t clear_instance; /* in a hello that hides the real one; 0 for a new one */
    struct packet_ids first_ids;
    enum post_quantum post_quantum;
    struct key_source source; /* of the traffic */
    struct key_source handshake_source;
    struct record_key keys[2];
    struct record_key handshake_keys[2];
    uint64_t sequences[UINT8_MAX + 1][2]; /* by space and sender */
    uint8_t memory[FIXTURE_DATAGRAM_MAX];
};

void fixture_begin(struct fixture *fixture, size_t memory_max);
void fixture_end(struct fixture *fixture);
void fixture_free(struct fixture *fixture);

/* Captures a datagram on the path whose client has the port FIXTURE_CLIENT_PORT + `path`. */
void fixture_capture(struct fixture *fixture, enum sender sender, unsigned path,
                     struct bytes datagram);

void fixture_hello(struct fixture *fixture, const struct test_session *session, enum sender sender,
                   unsigned path);
/* That end's Finished, and with version 4 its offer, in two parts, or its answer. */
void fixture_finished(struct fixture *fixture, struct test_session *session, enum sender sender,
                      unsigned path);
/* The hellos, and that flight each way. */
void fixture_handshake(struct fixture *fixture, struct test_session *session, unsigned path);
/* Captures an inner packet of that size. */
void fixture_data(struct fixture *fixture, struct test_session *session, enum sender sender,
                  unsigned path, size_t size);
/* Captures a small packet with that id. */
void fixture_numbered(struct fixture *fixture, struct test_session *session, enum sender sender,
                      unsigned path, uint32_t id);
void fixture_message(struct fixture *fixture, struct test_session *session, enum sender sender,
                     unsigned path, const struct message *message);
/* Captures a request or its response. An MTU probe is padded to `fields->probe_size`. */
void fixture_heartbeat(struct fixture *fixture, struct test_session *session, enum sender sender,
                       unsigned path, enum heartbeat_type type,
                       const struct heartbeat_payload *fields);

/* The events of that name. */
size_t fixture_count(const struct fixture *fixture, const char *event);
json_t *fixture_event(const struct fixture *fixture, const char *event, size_t which);
/* The number in one of them at `field`, which may be `outer.inner`. */
double fixture_number(const struct fixture *fixture, const char *event, size_t which,
                      const char *field);

void test_session_init(struct test_session *session);
void test_session_free(struct test_session *session);
/* The next record. Its number lies in the slice that has the space's index. Valid until the next
 * call. */
struct bytes test_session_encrypt(struct test_session *session, enum sender sender, uint8_t type,
                                  struct bytes content);
/* The same under the handshake's keys. */
struct bytes test_session_encrypt_handshake(struct test_session *session, enum sender sender,
                                            uint8_t type, struct bytes content);
struct bytes test_session_data(struct test_session *session, enum sender sender, size_t size);
/* Its lines for a key log, without the last one's end. That has the traffic's secret. Valid until
 * the next call. */
const char *test_session_key_lines(struct test_session *session);
