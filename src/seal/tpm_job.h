/* What a child process is to do with the TPM, and what came of it. */
#pragma once

#include "dtlsvpn/seal/tpm.h"

enum tpm_task { TPM_SEAL, TPM_UNSEAL, TPM_CREATE_KEY, TPM_SIGN };

/* The child sends it back whole, with its results filled in. */
struct tpm_job {
    enum tpm_task task;
    bool has_auth;
    struct seal_key auth;
    struct seal_key secret;
    struct tpm_sealed sealed; /* of a key, only the object */
    struct digest digest;
    struct signature signature;

    bool done;
    bool refused;        /* `auth` is wrong */
    uint32_t blank_pcrs; /* those that nothing has been measured into */
    bool resettable;     /* anyone can set its count of wrong tries back */
    bool uncounted;      /* it keeps no such count */
    struct error error;
};

/* Sets `done` or `error`. */
void tpm_job_run(struct tpm_job *job, const char *tcti);
