/* Makes, reads and writes keys, certificates and pins. */
#include "dtlsvpn/dtls/identity.h"

#include "dtlsvpn/dtls/tpm_key.h"

#include <limits.h>
#include <openssl/dsa.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <openssl/x509.h>
#include <string.h>
#include <strings.h>

enum { SUBGROUP_BITS = 256 };

static const char pin_label[] = "sha256:";

bool pin_of_public_key(const X509_PUBKEY *key, struct pin *pin)
{
    unsigned char *der = NULL;
    int size = i2d_X509_PUBKEY(key, &der);
    bool done = size > 0 && EVP_Digest(der, (size_t)size, pin->bytes, NULL, EVP_sha256(), NULL);
    OPENSSL_free(der);
    return done;
}

bool pin_of_certificate(const X509 *certificate, struct pin *pin)
{
    return pin_of_public_key(X509_get_X509_PUBKEY(certificate), pin);
}

bool pin_of_name(const char *name, struct pin *pin)
{
    char text[sizeof PIN_NAME_PREFIX + PEER_NAME_MAX]; /* DER never begins like this */
    int size = snprintf(text, sizeof text, PIN_NAME_PREFIX "%s", name);
    return size > 0 && (size_t)size < sizeof text &&
           EVP_Digest(text, (size_t)size, pin->bytes, NULL, EVP_sha256(), NULL);
}

bool pin_parse(const char *text, struct pin *pin)
{
    if (strncasecmp(text, pin_label, strlen(pin_label)) == 0)
        text += strlen(pin_label);
    size_t size = 0;
    bool parsed = OPENSSL_hexstr2buf_ex(pin->bytes, sizeof pin->bytes, &size, text, ':');
    ERR_clear_error();
    return parsed && size == sizeof pin->bytes;
}

struct pin_text pin_text(const struct pin *pin)
{
    struct pin_text out;
    char *end = stpcpy(out.text, pin_label);
    for (size_t i = 0; i < sizeof pin->bytes; i++)
        snprintf(end + 2 * i, 3, "%02x", pin->bytes[i]);
    return out;
}

bool pin_equal(const struct pin *a, const struct pin *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

EVP_PKEY *identity_signing_key(const struct identity *identity, struct remote_key *remote)
{
    if (!identity->signer.sign)
        return identity->key;
    return remote_key_open(remote, identity->key, identity->signer) ? remote->key : NULL;
}

static bool self_sign(X509 *certificate, EVP_PKEY *key, EVP_PKEY *signing_key)
{
    X509_NAME *name = X509_NAME_new();
    /* RFC 5280, 4.1.2.5: this notAfter means that there is none. */
    bool done =
        name && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
        ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
        ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
        X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"-", -1, -1, 0) &&
        X509_set_subject_name(certificate, name) && X509_set_issuer_name(certificate, name) &&
        X509_set_pubkey(certificate, key) && X509_sign(certificate, signing_key, EVP_sha256()) > 0;
    X509_NAME_free(name);
    return done;
}

/* Its key is NULL if making that has failed. */
static bool add_certificate(struct identity *identity, struct error *error)
{
    struct remote_key remote = {0};
    EVP_PKEY *signing_key = identity->key ? identity_signing_key(identity, &remote) : NULL;
    identity->certificate = X509_new();
    bool done = signing_key && identity->certificate &&
                self_sign(identity->certificate, identity->key, signing_key);
    remote_key_close(&remote);
    if (done)
        return true;
    identity_free(identity);
    const char *reason = ERR_reason_error_string(ERR_get_error());
    return fail(error, "OpenSSL cannot make a key: %s", reason ? reason : "out of memory");
}

/* Takes over `key`. */
static bool wrap_key(struct identity *identity, EVP_PKEY *key, struct error *error)
{
    *identity = (struct identity){.key = key};
    return add_certificate(identity, error);
}

static void take_tpm_key(struct identity *identity, const struct tpm_object *key)
{
    identity->tpm_key = OPENSSL_memdup(key, sizeof *key);
    identity->key = identity->tpm_key ? tpm_key_public(key) : NULL;
}

bool identity_around_tpm_key(struct identity *identity, const struct tpm_object *key,
                             struct signer signer, struct error *error)
{
    *identity = (struct identity){.signer = signer};
    take_tpm_key(identity, key);
    return add_certificate(identity, error);
}

bool identity_generate(struct identity *identity, struct error *error)
{
    return identity_generate_for(identity, AUTHENTICATION_ECDSA, group_named("P-256"), error);
}

static EVP_PKEY *key_like(EVP_PKEY *model)
{
    if (EVP_PKEY_is_a(model, "RSA"))
        return EVP_RSA_gen(EVP_PKEY_get_bits(model));
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_pkey(NULL, model, NULL);
    if (maker && EVP_PKEY_keygen_init(maker) > 0)
        EVP_PKEY_generate(maker, &key);
    EVP_PKEY_CTX_free(maker);
    return key;
}

static EVP_PKEY *new_dsa_key(void)
{
    EVP_PKEY *parameters = NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "DSA", NULL);
    if (maker && EVP_PKEY_paramgen_init(maker) > 0 &&
        EVP_PKEY_CTX_set_dsa_paramgen_bits(maker, IDENTITY_MODULUS_BITS) > 0 &&
        EVP_PKEY_CTX_set_dsa_paramgen_q_bits(maker, SUBGROUP_BITS) > 0)
        EVP_PKEY_generate(maker, &parameters);
    EVP_PKEY *key = parameters ? key_like(parameters) : NULL;
    EVP_PKEY_free(parameters);
    EVP_PKEY_CTX_free(maker);
    return key;
}

bool identity_generate_for(struct identity *identity, enum authentication authentication,
                           const struct group *curve, struct error *error)
{
    if (authentication == AUTHENTICATION_ECDSA)
        return wrap_key(identity, EVP_PKEY_Q_keygen(NULL, NULL, "EC", curve->name), error);
    return wrap_key(identity,
                    authentication == AUTHENTICATION_RSA ? EVP_RSA_gen(IDENTITY_MODULUS_BITS)
                                                         : new_dsa_key(),
                    error);
}

bool identity_generate_like(struct identity *identity, EVP_PKEY *model, struct error *error)
{
    return wrap_key(identity, key_like(model), error);
}

bool identity_common_name(const X509_NAME *subject, char name[PEER_NAME_MAX + 1])
{
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
        return false;
    uint8_t *text = NULL;
    int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    bool done = size > 0 && size <= PEER_NAME_MAX && strlen((char *)text) == (size_t)size;
    if (done)
        memcpy(name, text, (size_t)size + 1);
    OPENSSL_free(text);
    return done;
}

const struct group *identity_curve(const EVP_PKEY *key)
{
    char name[32];
    return EVP_PKEY_get_group_name(key, name, sizeof name, NULL) ? group_of_nid(OBJ_sn2nid(name))
                                                                 : NULL;
}

static BIO *text_bio(struct bytes text)
{
    return text.size > 0 && text.size <= INT_MAX ? BIO_new_mem_buf(text.data, (int)text.size)
                                                 : NULL;
}

/* Stops short of a key that follows them, of which the reader would leave an unwiped copy. */
static STACK_OF(X509) * read_certificates(struct bytes pem)
{
    static const char key_label[] = "PRIVATE KEY-----";
    const uint8_t *key =
        pem.size > 0 ? memmem(pem.data, pem.size, key_label, strlen(key_label)) : NULL;
    BIO *bio = text_bio((struct bytes){pem.data, key ? (size_t)(key - pem.data) : pem.size});
    STACK_OF(X509) *certificates = sk_X509_new_null();
    char no_passphrase[] = "";
    for (X509 *each; bio && (each = PEM_read_bio_X509(bio, NULL, NULL, no_passphrase));) {
        if (!certificates || !sk_X509_push(certificates, each))
            X509_free(each);
    }
    BIO_free(bio);
    return certificates;
}

/* A root is left out: a peer that trusts it has it. */
static bool set_certificate(struct identity *identity, X509 *certificate, STACK_OF(X509) * others)
{
    STACK_OF(X509) *chain = X509_build_chain(certificate, others, NULL, false, NULL, NULL);
    if (!chain)
        return false;
    X509_free(identity->certificate);
    sk_X509_pop_free(identity->chain, X509_free);
    identity->certificate = sk_X509_shift(chain);
    identity->chain = sk_X509_num(chain) > 0 ? chain : NULL;
    if (!identity->chain)
        sk_X509_free(chain);
    return true;
}

bool identity_take_certificate(struct identity *identity, struct bytes certificates_pem)
{
    STACK_OF(X509) *certificates = read_certificates(certificates_pem);
    bool taken = false;
    for (int i = 0; !taken && i < sk_X509_num(certificates); i++) {
        X509 *each = sk_X509_value(certificates, i);
        taken = X509_check_private_key(each, identity->key) &&
                set_certificate(identity, each, certificates);
    }
    sk_X509_pop_free(certificates, X509_free);
    ERR_clear_error();
    return taken;
}

bool identity_from_pem(struct identity *identity, struct bytes certificate_pem,
                       struct bytes key_pem, struct error *error)
{
    char no_passphrase[] = ""; /* or OpenSSL would ask at the terminal */
    *identity = (struct identity){0};
    BIO *bio = text_bio(key_pem);
    struct tpm_object tpm_key;
    /* Its reader would leave an unwiped copy of any other key that it passed over. */
    bool in_tpm = bio && memmem(key_pem.data, key_pem.size, TPM_KEY_LABEL, strlen(TPM_KEY_LABEL));
    if (in_tpm && tpm_key_read_pem(&tpm_key, bio))
        take_tpm_key(identity, &tpm_key);
    else if (bio && !in_tpm)
        identity->key = PEM_read_bio_PrivateKey(bio, NULL, NULL, no_passphrase);
    BIO_free(bio);

    const char *problem = NULL;
    if (!identity->key)
        problem = "the PRIVATE KEY block is missing or damaged";
    else if (!identity_take_certificate(identity, certificate_pem))
        problem = "the private key does not belong to the certificate";
    ERR_clear_error();
    if (!problem)
        return true;
    identity_free(identity);
    return fail_usage(error, "%s", problem);
}

char *identity_to_pem(const struct identity *identity)
{
    char *pem = NULL;
    BIO *bio = BIO_new(BIO_s_secmem());
    bool written = bio && PEM_write_bio_X509(bio, identity->certificate);
    for (int i = 0; written && i < sk_X509_num(identity->chain); i++)
        written = PEM_write_bio_X509(bio, sk_X509_value(identity->chain, i));
    if (written && (identity->tpm_key ? tpm_key_write_pem(identity->tpm_key, bio)
                                      : PEM_write_bio_PrivateKey(bio, identity->key, NULL, NULL, 0,
                                                                 NULL, NULL))) {
        char *text;
        long size = BIO_get_mem_data(bio, &text);
        pem = OPENSSL_strndup(text, (size_t)size);
    }
    BIO_free(bio);
    return pem;
}

void identity_free_pem(char *pem)
{
    if (pem)
        OPENSSL_clear_free(pem, strlen(pem));
}

void identity_free(struct identity *identity)
{
    X509_free(identity->certificate);
    sk_X509_pop_free(identity->chain, X509_free);
    EVP_PKEY_free(identity->key);
    OPENSSL_free(identity->tpm_key);
    *identity = (struct identity){0};
}
