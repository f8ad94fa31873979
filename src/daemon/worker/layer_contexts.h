/* The DTLS context of each layer: this end's keys, and the CAs and CRLs that it trusts. */
#pragma once

#include "runtime.h"

#include "dtlsvpn/dtls/context.h"

/* Starts zeroed but for the first three. */
struct layer_contexts {
    struct runtime *runtime;
    int keylog_fd;                          /* or -1 */
    int signer_fd;                          /* -1 unless layer 1 has its key in a TPM */
    struct dtls_context *items[LAYERS_MAX]; /* outermost first */
};

/* Takes a TO_WORKER_LAYER and its descriptor, and wipes the message. */
MUST_CHECK bool layer_contexts_add(struct layer_contexts *contexts, struct channel_message *message,
                                   struct error *error);

/* Takes a TO_WORKER_TRUST that has a descriptor. */
MUST_CHECK bool layer_contexts_set_authorities(struct layer_contexts *contexts,
                                               const struct channel_message *message,
                                               struct error *error);

/* Takes a TO_WORKER_STORED_CRL, and its descriptor. */
void layer_contexts_load_crl(struct layer_contexts *contexts,
                             const struct channel_message *message);

/* Takes an unverified CRL from the server. If it is valid and newer, the supervisor stores it. */
void layer_contexts_receive_crl(struct layer_contexts *contexts, size_t layer, struct bytes der);

void layer_contexts_free(struct layer_contexts *contexts);

/* Takes a TO_WORKER_IDENTITY, and wipes it. Failure ends the worker. */
void layer_contexts_set_identity(struct layer_contexts *contexts, struct channel_message *message);
