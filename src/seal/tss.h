/* A connection to a TPM through tpm2-tss. Linking that would cost every process a third of a
 * megabyte, so it is loaded only here, in a process that will soon end. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <tss2/tss2_esys.h>
#include <tss2/tss2_mu.h>
#include <tss2/tss2_rc.h>
#include <tss2/tss2_tctildr.h>

/* clang-format off */
#define TSS_FUNCTIONS(EACH) \
    EACH(Esys_Create) EACH(Esys_CreatePrimary) EACH(Esys_Finalize) EACH(Esys_FlushContext) \
    EACH(Esys_GetCapability) \
    EACH(Esys_Initialize) EACH(Esys_Load) EACH(Esys_PCR_Read) EACH(Esys_PolicyAuthValue) \
    EACH(Esys_PolicyGetDigest) EACH(Esys_PolicyPCR) EACH(Esys_Sign) EACH(Esys_StartAuthSession) \
    EACH(Esys_TRSess_SetAttributes) EACH(Esys_TR_GetName) EACH(Esys_TR_SetAuth) EACH(Esys_Unseal) \
    EACH(Tss2_MU_TPMT_PUBLIC_Marshal) EACH(Tss2_MU_TPMT_PUBLIC_Unmarshal) EACH(Tss2_RC_Decode) \
    EACH(Tss2_TctiLdr_Finalize) EACH(Tss2_TctiLdr_Initialize)
/* clang-format on */

/* The arguments of a command that uses no session, or only one. */
#define NO_SESSION       ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE
#define SESSION(session) session, ESYS_TR_NONE, ESYS_TR_NONE

struct tss {
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    TSS_FUNCTIONS(DECLARE)
#undef DECLARE
    TSS2_TCTI_CONTEXT *tcti;
    ESYS_CONTEXT *esys;
    struct error *error; /* for every failure */
    TSS2_RC code;        /* the last that was checked, without the number of its argument */

    /* What is loaded in the TPM, or ESYS_TR_NONE */
    ESYS_TR parent;
    ESYS_TR object;
    ESYS_TR session;
};

/* Connects, and has the TPM make its storage key. Call tss_close() after a failure too. */
MUST_CHECK bool tss_open(struct tss *tss, const char *tcti, struct error *error);
void tss_close(struct tss *tss);

/* Whether `code` means success. If not, the error says that the TPM cannot do `what`, and why. */
MUST_CHECK bool tss_check(struct tss *tss, TSS2_RC code, const char *what);

/* Replaces the session. It is salted with the storage key, so nobody on the bus learns its key.
 * `encryption` says which way a secret travels: TPMA_SESSION_DECRYPT to the TPM, _ENCRYPT back. */
MUST_CHECK bool tss_start_session(struct tss *tss, TPM2_SE type, TPMA_SESSION encryption);
