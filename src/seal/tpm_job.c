/* The TPM's commands for each job. What tpm2-tss allocates goes with the process. */
#include "tpm_job.h"

#include "tss.h"

#include <openssl/ec.h>

#define BOUND_TO_THIS_TPM (TPMA_OBJECT_FIXEDTPM | TPMA_OBJECT_FIXEDPARENT)

/* With no password to guess, it need not stop working when the TPM is locked out. */
static const TPM2B_PUBLIC signing_key = {
    .publicArea = {.type = TPM2_ALG_ECC,
                   .nameAlg = TPM2_ALG_SHA256,
                   .objectAttributes = BOUND_TO_THIS_TPM | TPMA_OBJECT_SENSITIVEDATAORIGIN |
                                       TPMA_OBJECT_USERWITHAUTH | TPMA_OBJECT_NODA |
                                       TPMA_OBJECT_SIGN_ENCRYPT,
                   .parameters.eccDetail = {.symmetric.algorithm = TPM2_ALG_NULL,
                                            .scheme.scheme = TPM2_ALG_NULL,
                                            .curveID = TPM2_ECC_NIST_P256,
                                            .kdf.scheme = TPM2_ALG_NULL}}};

_Static_assert(sizeof(TPM2B_PRIVATE) <= sizeof((struct tpm_blob){0}.data), "any private area fits");

static void set_blob(struct tpm_blob *blob, const uint8_t *data, size_t size)
{
    blob->size = size;
    memcpy(blob->data, data, size);
}

static bool create(struct tss *tss, ESYS_TR session, const TPM2B_SENSITIVE_CREATE *sensitive,
                   const TPM2B_PUBLIC *template, struct tpm_object *object)
{
    TPM2B_PRIVATE *private_area;
    TPM2B_PUBLIC *public_area;
    TSS2_RC code =
        tss->Esys_Create(tss->esys, tss->parent, SESSION(session), sensitive, template, NULL,
                         &(TPML_PCR_SELECTION){0}, &private_area, &public_area, NULL, NULL, NULL);
    if (code == TSS2_RC_SUCCESS) {
        struct tpm_blob *blob = &object->public_area;
        set_blob(&object->private_area, private_area->buffer, private_area->size);
        code = tss->Tss2_MU_TPMT_PUBLIC_Marshal(&public_area->publicArea, blob->data,
                                                sizeof blob->data, &blob->size);
    }
    return tss_check(tss, code, "make a key");
}

static bool load(struct tss *tss, const struct tpm_object *object)
{
    TPM2B_PUBLIC public_area = {0};
    TPM2B_PRIVATE private_area = {
        .size = (uint16_t)MIN(object->private_area.size, sizeof private_area.buffer)};
    memcpy(private_area.buffer, object->private_area.data, private_area.size);
    TSS2_RC code = tss->Tss2_MU_TPMT_PUBLIC_Unmarshal(
        object->public_area.data, object->public_area.size, NULL, &public_area.publicArea);
    if (code == TSS2_RC_SUCCESS)
        code = tss->Esys_Load(tss->esys, tss->parent, SESSION(ESYS_TR_PASSWORD), &private_area,
                              &public_area, &tss->object);
    return tss_check(tss, code, "load the key");
}

static bool read_parent_name(struct tss *tss, struct tpm_blob *blob)
{
    TPM2B_NAME *name;
    if (!tss_check(tss, tss->Esys_TR_GetName(tss->esys, tss->parent, &name), "name its key"))
        return false;
    set_blob(blob, name->name, name->size);
    return true;
}

static TPML_PCR_SELECTION select_pcrs(uint32_t pcrs)
{
    TPMS_PCR_SELECTION bank = {
        TPM2_ALG_SHA256, 3, {(uint8_t)pcrs, (uint8_t)(pcrs >> 8), (uint8_t)(pcrs >> 16)}};
    return (TPML_PCR_SELECTION){1, {bank}};
}

/* A policy passes over PCRs that the TPM lacks, and would then bind to nothing. */
static bool check_pcrs(struct tss *tss, struct tpm_job *job)
{
    for (unsigned pcr = 0; pcr < TPM_PCR_COUNT; pcr++) {
        if (!(job->sealed.pcrs >> pcr & 1))
            continue;
        TPML_PCR_SELECTION selection = select_pcrs(1U << pcr);
        TPML_DIGEST *values;
        TSS2_RC code = tss->Esys_PCR_Read(tss->esys, NO_SESSION, &selection, NULL, NULL, &values);
        if (!tss_check(tss, code, "read its PCRs"))
            return false;
        if (values->count != 1)
            return fail(tss->error,
                        "the TPM has no PCR %u for SHA-256; turn that bank on in the firmware",
                        pcr);
        const uint8_t *value = values->digests[0].buffer;
        if (memcmp(value, value + 1, TPM2_SHA256_DIGEST_SIZE - 1) == 0) /* all zeros, or all ones */
            job->blank_pcrs |= 1U << pcr;
    }
    return true;
}

static bool read_property(struct tss *tss, TPM2_PT property, uint32_t *value)
{
    TPMS_CAPABILITY_DATA *answer;
    TSS2_RC code = tss->Esys_GetCapability(tss->esys, NO_SESSION, TPM2_CAP_TPM_PROPERTIES, property,
                                           1, NULL, &answer);
    if (!tss_check(tss, code, "tell its settings"))
        return false;
    const TPML_TAGGED_TPM_PROPERTY *list = &answer->data.tpmProperties;
    bool known = list->count > 0 && list->tpmProperty[0].property == property;
    *value = known ? list->tpmProperty[0].value : 0;
    return true;
}

/* A TPM comes with an empty lockout password, and Linux sets none. */
static bool check_lockout(struct tss *tss, struct tpm_job *job)
{
    uint32_t permanent, interval;
    if (!read_property(tss, TPM2_PT_PERMANENT, &permanent) ||
        !read_property(tss, TPM2_PT_LOCKOUT_INTERVAL, &interval))
        return false;
    job->resettable = !(permanent & TPMA_PERMANENT_LOCKOUTAUTHSET);
    job->uncounted = interval == 0;
    return true;
}

/* A policy session over the present PCR values, and the auth value if there is one. */
static bool start_policy(struct tss *tss, const struct tpm_job *job)
{
    TPML_PCR_SELECTION selection = select_pcrs(job->sealed.pcrs);
    if (!tss_start_session(tss, TPM2_SE_POLICY, TPMA_SESSION_ENCRYPT))
        return false;
    TSS2_RC code =
        tss->Esys_PolicyPCR(tss->esys, tss->session, NO_SESSION, &(TPM2B_DIGEST){0}, &selection);
    if (code == TSS2_RC_SUCCESS && job->has_auth)
        code = tss->Esys_PolicyAuthValue(tss->esys, tss->session, NO_SESSION);
    return tss_check(tss, code, "check its PCRs");
}

static bool make_policy(struct tss *tss, struct tpm_job *job, TPM2B_DIGEST *policy)
{
    TPM2B_DIGEST *digest;
    if (!check_pcrs(tss, job) || !start_policy(tss, job) ||
        !tss_check(tss, tss->Esys_PolicyGetDigest(tss->esys, tss->session, NO_SESSION, &digest),
                   "make a policy"))
        return false;
    *policy = *digest;
    return true;
}

static void set_auth(TPM2B_AUTH *auth, const struct tpm_job *job)
{
    auth->size = job->has_auth ? sizeof job->auth.bytes : 0;
    memcpy(auth->buffer, job->auth.bytes, auth->size);
}

static bool read_secret(struct tss *tss, struct tpm_job *job, struct seal_key *secret)
{
    if (!load(tss, &job->sealed.object) ||
        !(job->sealed.pcrs ? start_policy(tss, job)
                           : tss_start_session(tss, TPM2_SE_HMAC, TPMA_SESSION_ENCRYPT)))
        return false;
    TPM2B_AUTH auth = {0};
    TPM2B_SENSITIVE_DATA *data = NULL;
    set_auth(&auth, job);
    TSS2_RC code = tss->Esys_TR_SetAuth(tss->esys, tss->object, &auth);
    explicit_bzero(&auth, sizeof auth);
    if (code == TSS2_RC_SUCCESS)
        code = tss->Esys_Unseal(tss->esys, tss->object, SESSION(tss->session), &data);
    if (!tss_check(tss, code, "unseal") || !data)
        return false;
    memcpy(secret->bytes, data->buffer, sizeof secret->bytes);
    explicit_bzero(data, sizeof *data);
    return true;
}

/* Without USERWITHAUTH only the policy opens it, and without NODA each wrong try counts. */
static bool seal(struct tss *tss, struct tpm_job *job)
{
    TPM2B_PUBLIC template = {
        .publicArea = {.type = TPM2_ALG_KEYEDHASH,
                       .nameAlg = TPM2_ALG_SHA256,
                       .objectAttributes = BOUND_TO_THIS_TPM |
                                           (job->sealed.pcrs ? 0 : TPMA_OBJECT_USERWITHAUTH) |
                                           (job->has_auth ? 0 : TPMA_OBJECT_NODA),
                       .parameters.keyedHashDetail.scheme.scheme = TPM2_ALG_NULL}};
    TPM2B_SENSITIVE_CREATE sensitive = {.sensitive.data.size = sizeof job->secret.bytes};
    memcpy(sensitive.sensitive.data.buffer, job->secret.bytes, sizeof job->secret.bytes);
    set_auth(&sensitive.sensitive.userAuth, job);
    struct seal_key returned;
    bool done = read_parent_name(tss, &job->sealed.parent) &&
                (!job->has_auth || check_lockout(tss, job)) &&
                (!job->sealed.pcrs || make_policy(tss, job, &template.publicArea.authPolicy)) &&
                tss_start_session(tss, TPM2_SE_HMAC, TPMA_SESSION_DECRYPT) &&
                create(tss, tss->session, &sensitive, &template, &job->sealed.object) &&
                read_secret(tss, job, &returned) &&
                (memcmp(&returned, &job->secret, sizeof returned) == 0 ||
                 fail(tss->error, "the TPM does not give back what it has sealed"));
    explicit_bzero(&sensitive, sizeof sensitive);
    explicit_bzero(&returned, sizeof returned);
    return done;
}

static bool unseal(struct tss *tss, struct tpm_job *job)
{
    struct tpm_blob parent;
    if (!read_parent_name(tss, &parent))
        return false;
    if (parent.size != job->sealed.parent.size ||
        memcmp(parent.data, job->sealed.parent.data, parent.size) != 0)
        return fail_usage(tss->error, "it was sealed to another machine's TPM, or this one has "
                                      "been cleared since; open it on that machine");
    if (read_secret(tss, job, &job->secret))
        return true;
    job->refused = tss->code == TPM2_RC_AUTH_FAIL || tss->code == TPM2_RC_BAD_AUTH;
    if (tss->code == TPM2_RC_INTEGRITY)
        return fail_usage(tss->error, "the file was changed: the TPM rejects it; use another copy");
    if (tss->code == TPM2_RC_POLICY_FAIL)
        return fail_usage(tss->error, "the machine's boot state (its PCRs) has changed since the "
                                      "file was sealed; boot it as it was then");
    return false;
}

static bool encode_signature(const TPMS_SIGNATURE_ECC *parts, struct signature *signature)
{
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn(parts->signatureR.buffer, parts->signatureR.size, NULL);
    BIGNUM *s = BN_bin2bn(parts->signatureS.buffer, parts->signatureS.size, NULL);
    int size = pair && ECDSA_SIG_set0(pair, r, s) ? i2d_ECDSA_SIG(pair, NULL) : 0;
    uint8_t *next = signature->bytes;
    signature->size = (size_t)size;
    return size > 0 && signature->size <= sizeof signature->bytes &&
           i2d_ECDSA_SIG(pair, &next) == size;
}

static bool sign(struct tss *tss, struct tpm_job *job)
{
    if (!load(tss, &job->sealed.object))
        return tss->code == TPM2_RC_INTEGRITY &&
               fail_usage(tss->error,
                          "it was made by another machine's TPM, or this one has been cleared "
                          "since; make a new one with 'dtlsvpn request --tpm'");
    static const TPMT_SIG_SCHEME scheme = {TPM2_ALG_ECDSA, {.ecdsa = {TPM2_ALG_SHA256}}};
    static const TPMT_TK_HASHCHECK no_ticket = {TPM2_ST_HASHCHECK, TPM2_RH_NULL, {0}};
    TPM2B_DIGEST digest = {.size = sizeof job->digest.bytes};
    memcpy(digest.buffer, job->digest.bytes, digest.size);
    TPMT_SIGNATURE *signature;
    TSS2_RC code = tss->Esys_Sign(tss->esys, tss->object, SESSION(ESYS_TR_PASSWORD), &digest,
                                  &scheme, &no_ticket, &signature);
    return tss_check(tss, code, "sign") &&
           (encode_signature(&signature->signature.ecdsa, &job->signature) ||
            fail(tss->error, "the TPM's signature is malformed"));
}

static bool create_key(struct tss *tss, struct tpm_job *job)
{
    return create(tss, ESYS_TR_PASSWORD, &(TPM2B_SENSITIVE_CREATE){0}, &signing_key,
                  &job->sealed.object);
}

void tpm_job_run(struct tpm_job *job, const char *tcti)
{
    static bool (*const tasks[])(struct tss *, struct tpm_job *) = {
        [TPM_SEAL] = seal, [TPM_UNSEAL] = unseal, [TPM_CREATE_KEY] = create_key, [TPM_SIGN] = sign};
    struct tss tss;
    job->done = tss_open(&tss, tcti, &job->error) && tasks[job->task](&tss, job);
    tss_close(&tss);
}
