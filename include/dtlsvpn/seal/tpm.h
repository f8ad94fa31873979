/* The TPM 2.0.
 *
 * Each use of it is a child process that lives for that one job. So the caller never holds
 * tpm2-tss in memory, nor the secrets that it leaves there, and a TPM that hangs is given up after
 * some seconds. The caller must have only one thread.
 *
 * `tcti` names the TPM as tpm2-tools do. NULL is $TPM2TOOLS_TCTI, or else the kernel's device. */
#pragma once

#include "dtlsvpn/dtls/remote_key.h"
#include "dtlsvpn/dtls/tpm_key.h"
#include "dtlsvpn/host/process/child.h"
#include "dtlsvpn/seal/seal.h"

#define TPM_DEFAULT_TCTI "device:/dev/tpmrm0"

enum { TPM_PCR_COUNT = 24 };

/* A secret that one TPM gives back. */
struct tpm_sealed {
    uint32_t pcrs;
    struct tpm_blob parent; /* the name of the storage key, which tells one TPM from another */
    struct tpm_object object;
};

/* `auth` may be NULL. `pcrs` has a bit for each PCR that must keep its present value. It succeeds
 * only after the TPM has given the secret back once. */
MUST_CHECK bool tpm_seal(const char *tcti, const struct seal_key *auth, uint32_t pcrs,
                         const struct seal_key *secret, struct tpm_sealed *sealed,
                         struct error *error);

/* `refused` tells whether it failed because `auth` is wrong. */
MUST_CHECK bool tpm_unseal(const char *tcti, const struct seal_key *auth,
                           const struct tpm_sealed *sealed, struct seal_key *secret, bool *refused,
                           struct error *error);

/* A P-256 signing key that can never leave the TPM in clear. */
MUST_CHECK bool tpm_create_key(const char *tcti, struct tpm_object *key, struct error *error);

struct tpm_signer {
    const char *tcti;
    const struct tpm_object *key;
};

/* One that waits for the TPM, and logs why if it fails. `tpm` must outlive it. */
struct signer tpm_signer(struct tpm_signer *tpm);

/* A job under way, for callers that cannot wait. Starts as zeros but for the first three. */
struct tpm_call {
    struct ev_loop *loop;
    void (*done)(void *context); /* once it has succeeded or failed */
    void *context;
    struct child child;
    const char *tcti; /* these two are for the child */
    struct tpm_job *job;
};

MUST_CHECK bool tpm_sign_start(struct tpm_call *call, const struct tpm_signer *tpm,
                               const struct digest *digest, struct error *error);
/* Either of these ends the call. The first is for when it is over, and the second may block for a
 * moment. */
MUST_CHECK bool tpm_sign_finish(struct tpm_call *call, struct signature *signature,
                                struct error *error);
void tpm_cancel(struct tpm_call *call);
