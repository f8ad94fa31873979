/* Plays both ends of connections in front of a tracer, and collects what it tells. */
#pragma once

#include "trace/tracer.h"

#include "dtlsvpn/path/heartbeat.h"

#include <jansson.h>

#define UP   SENT_BY_CLIENT
#define DOWN SENT_BY_SERVER

enum { SCENE_DATAGRAM_MAX = 16384, SCENE_CLIENT_PORT = 40000 };

struct scene {
    struct tracer *tracer;
    struct tracer_options options;
    char *output;
    size_t output_size;
    FILE *keylog;
    usec_t now;
    size_t snap_length; /* 0 for whole packets */
    bool fragments;     /* packets are first fragments */
    uint64_t noise;     /* unless 0, the state of a generator that damages packets */
    json_t *events;     /* after scene_end() */
};

/* The keys of one handshake. The test sets the first fields. */
struct actor {
    uint64_t instance;
    const char *suite;    /* NULL for the default */
    uint16_t seed;        /* of its randoms, secret and CIDs */
    uint8_t cid_sizes[2]; /* by sender; 0 for dtlsvpnd's */
    uint8_t layer_count;  /* that its hellos announce */
    struct key_source source;
    struct record_key keys[2];
    uint64_t sequences[2];
    uint8_t memory[SCENE_DATAGRAM_MAX];
};

void scene_begin(struct scene *scene, size_t memory_max);
void scene_end(struct scene *scene);
void scene_free(struct scene *scene);

/* Shows a datagram on the path whose client has the port SCENE_CLIENT_PORT + `path`. */
void scene_show(struct scene *scene, enum sender sender, unsigned path, struct bytes datagram);

void scene_hello(struct scene *scene, const struct actor *actor, enum sender sender, unsigned path);
/* The hellos, and a Finished each way. */
void scene_handshake(struct scene *scene, struct actor *actor, unsigned path);
/* Shows an inner packet of that size. */
void scene_data(struct scene *scene, struct actor *actor, enum sender sender, unsigned path,
                size_t size);
/* Shows a request or its response. An MTU probe is padded to `note->probe_size`. */
void scene_heartbeat(struct scene *scene, struct actor *actor, enum sender sender, unsigned path,
                     enum heartbeat_type type, const struct heartbeat_payload *fields);

/* The events of that name. */
size_t scene_count(const struct scene *scene, const char *event);
json_t *scene_event(const struct scene *scene, const char *event, size_t which);
/* The number in one of them at `field`, which may be `outer.inner`. */
double scene_number(const struct scene *scene, const char *event, size_t which, const char *field);

void actor_init(struct actor *actor);
void actor_free(struct actor *actor);
/* The next record. Valid until the next call. */
struct bytes actor_encrypt(struct actor *actor, enum sender sender, uint8_t type,
                           struct bytes content);
struct bytes actor_data(struct actor *actor, enum sender sender, size_t size);
/* Its line for a key log, without the line's end. Valid until the next call. */
const char *actor_key_line(struct actor *actor);
