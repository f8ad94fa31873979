/* Has the TPM sign for the worker, whose layer 1 has its key there. */
#pragma once

#include "worker_process.h"

struct tpm_signing;

/* Call it before the layers are sent. Copies `key`. `tcti` may be NULL, and is not copied. */
MUST_CHECK struct tpm_signing *tpm_signing_start(struct worker_process *worker,
                                                 const struct tpm_object *key, const char *tcti,
                                                 struct error *error);
/* After a reload. */
void tpm_signing_set_tcti(struct tpm_signing *signing, const char *tcti);
/* Accepts NULL. */
void tpm_signing_stop(struct tpm_signing *signing);
