/* What has come of each transport, and what that says of the server and the network. */
#pragma once

#include "statistics.h"

/* The attempt to reach the server over one transport. */
struct attempt {
    bool made;
    struct options options;
    struct targets targets;
    struct error unsent;     /* why there is no target */
    struct statistics stats; /* of the target that was tried last */
};

/* Whether no DTLS server is to be found at that target. */
bool found_no_server(const struct statistics *stats);
/* Whether a handshake got an answer that settles it, good or bad. */
bool attempt_reached_server(const struct attempt *attempt);

/* Describes a failure, in the light of whether the server answers over the other transport. Returns
 * its name for scripts; NULL if there is none. */
const char *attempt_diagnose(const struct attempt *attempt, bool other_answers,
                             struct error *error);

/* Prints the messages and the verdict, or the JSON object. Returns the exit status. */
int report(const struct attempt attempts[TRANSPORT_COUNT], const struct options *options);
