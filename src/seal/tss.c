/* Loads tpm2-tss, connects, and turns the TPM's error codes into messages. */
#include "tss.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const TPMT_SYM_DEF session_cipher = {TPM2_ALG_AES, {.aes = 128}, {.aes = TPM2_ALG_CFB}};

/* A TPM derives the same key from this every time, until it is cleared. So it is part of the format
 * of sealed files, and of "TSS2 PRIVATE KEY" blocks. */
static const TPM2B_PUBLIC storage_key = {
    .publicArea = {
        .type = TPM2_ALG_ECC,
        .nameAlg = TPM2_ALG_SHA256,
        .objectAttributes = TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT |
                            TPMA_OBJECT_SENSITIVEDATAORIGIN | TPMA_OBJECT_USERWITHAUTH |
                            TPMA_OBJECT_NODA | TPMA_OBJECT_RESTRICTED | TPMA_OBJECT_DECRYPT,
        .parameters.eccDetail = {.symmetric = {TPM2_ALG_AES, {.aes = 128}, {.aes = TPM2_ALG_CFB}},
                                 .scheme.scheme = TPM2_ALG_NULL,
                                 .curveID = TPM2_ECC_NIST_P256,
                                 .kdf.scheme = TPM2_ALG_NULL}}};

static bool load(struct tss *tss)
{
    static const char *const libraries[] = {"libtss2-esys.so.0", "libtss2-mu.so.0",
                                            "libtss2-rc.so.0", "libtss2-tctildr.so.0"};
#define LOCATE(name) {#name, offsetof(struct tss, name)},
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {TSS_FUNCTIONS(LOCATE)};

    bool loaded = true;
    for (size_t i = 0; loaded && i < COUNT_OF(libraries); i++)
        loaded = dlopen(libraries[i], RTLD_NOW | RTLD_GLOBAL) != NULL;
    for (size_t i = 0; loaded && i < COUNT_OF(functions); i++) {
        void *function = dlsym(RTLD_DEFAULT, functions[i].name);
        memcpy((char *)tss + functions[i].offset, &function, sizeof function);
        loaded = function != NULL;
    }
    return loaded || fail(tss->error, "a TPM needs tpm2-tss; install its libraries: %s", dlerror());
}

/* tpm2-tss would write its commands into any file. */
static bool connect_to(struct tss *tss, const char *tcti)
{
    static const char device[] = "device:";
    const char *path = strncmp(tcti, device, strlen(device)) == 0 ? tcti + strlen(device) : NULL;
    struct stat status;
    bool plausible = !path || (stat(path, &status) == 0 && S_ISCHR(status.st_mode));
    if (plausible && tss->Tss2_TctiLdr_Initialize(tcti, &tss->tcti) == TSS2_RC_SUCCESS)
        return tss_check(tss, tss->Esys_Initialize(&tss->esys, tss->tcti, NULL), "be used");
    if (plausible && path && access(path, R_OK | W_OK) < 0)
        return fail(tss->error, "cannot use the TPM at %s: %m; try with sudo", path);
    return fail(tss->error,
                "there is no TPM at %s; turn it on in the firmware, or name it with --tcti or "
                "TPM2TOOLS_TCTI",
                tcti);
}

bool tss_open(struct tss *tss, const char *tcti, struct error *error)
{
    *tss = (struct tss){
        .error = error, .parent = ESYS_TR_NONE, .object = ESYS_TR_NONE, .session = ESYS_TR_NONE};
    setenv("TSS2_LOG", "all+none", false);
    if (!load(tss) || !connect_to(tss, tcti))
        return false;
    TSS2_RC code = tss->Esys_CreatePrimary(
        tss->esys, ESYS_TR_RH_OWNER, SESSION(ESYS_TR_PASSWORD), &(TPM2B_SENSITIVE_CREATE){0},
        &storage_key, NULL, &(TPML_PCR_SELECTION){0}, &tss->parent, NULL, NULL, NULL, NULL);
    if (tss_check(tss, code, "make its storage key"))
        return true;
    if (tss->code == TPM2_RC_BAD_AUTH)
        return fail(error, "the TPM has an owner password, which dtlsvpn cannot give; remove it "
                           "with tpm2_changeauth");
    return false;
}

static void flush(const struct tss *tss, ESYS_TR *handle)
{
    if (*handle != ESYS_TR_NONE)
        tss->Esys_FlushContext(tss->esys, *handle);
    *handle = ESYS_TR_NONE;
}

void tss_close(struct tss *tss)
{
    flush(tss, &tss->session);
    flush(tss, &tss->object);
    flush(tss, &tss->parent);
    if (tss->esys)
        tss->Esys_Finalize(&tss->esys);
    if (tss->tcti)
        tss->Tss2_TctiLdr_Finalize(&tss->tcti);
}

bool tss_check(struct tss *tss, TSS2_RC code, const char *what)
{
    bool numbered = (code & TSS2_RC_LAYER_MASK) == TSS2_TPM_RC_LAYER && code & TPM2_RC_FMT1;
    tss->code = numbered ? code & ~(TPM2_RC_N_MASK | TPM2_RC_P) : code;
    if (code == TPM2_RC_LOCKOUT)
        return fail(tss->error, "the TPM is locked out after too many wrong passphrases; leave the "
                                "machine on, and try again later");
    return code == TSS2_RC_SUCCESS ||
           fail(tss->error, "the TPM cannot %s: %s", what, tss->Tss2_RC_Decode(code));
}

bool tss_start_session(struct tss *tss, TPM2_SE type, TPMA_SESSION encryption)
{
    flush(tss, &tss->session);
    TSS2_RC code =
        tss->Esys_StartAuthSession(tss->esys, tss->parent, ESYS_TR_NONE, NO_SESSION, NULL, type,
                                   &session_cipher, TPM2_ALG_SHA256, &tss->session);
    if (code == TSS2_RC_SUCCESS)
        code = tss->Esys_TRSess_SetAttributes(tss->esys, tss->session,
                                              TPMA_SESSION_CONTINUESESSION | encryption, 0xff);
    return tss_check(tss, code, "start a session");
}
