/* Makes, reads and writes keys, certificates and pins. */
#include "dtlsvpn/dtls/identity.h"

#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <string.h>
#include <strings.h>

static const char pin_label[] = "sha256:";

bool pin_of_certificate(const X509 *certificate, struct pin *pin)
{
    unsigned char *der = NULL;
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &der);
    bool done = size > 0 && EVP_Digest(der, (size_t)size, pin->bytes, NULL, EVP_sha256(), NULL);
    OPENSSL_free(der);
    return done;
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

static bool self_sign(X509 *certificate, EVP_PKEY *key)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    /* RFC 5280, 4.1.2.5: this notAfter means that there is none. */
    return X509_set_version(certificate, X509_VERSION_3) &&
           ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
           ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
           ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"-", -1, -1, 0) &&
           X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
           X509_sign(certificate, key, EVP_sha256()) > 0;
}

bool identity_generate(struct identity *identity, struct error *error)
{
    identity->key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    identity->certificate = X509_new();
    if (identity->key && identity->certificate && self_sign(identity->certificate, identity->key))
        return true;
    identity_free(identity);
    const char *reason = ERR_reason_error_string(ERR_get_error());
    return fail(error, "OpenSSL cannot make a P-256 key: %s", reason ? reason : "out of memory");
}

static BIO *text_bio(struct bytes text)
{
    return text.size > 0 && text.size <= INT_MAX ? BIO_new_mem_buf(text.data, (int)text.size)
                                                 : NULL;
}

bool identity_from_pem(struct identity *identity, struct bytes certificate_pem,
                       struct bytes key_pem, struct error *error)
{
    char no_passphrase[] = ""; /* or OpenSSL would ask at the terminal */
    BIO *bio = text_bio(certificate_pem);
    identity->certificate = bio ? PEM_read_bio_X509(bio, NULL, NULL, no_passphrase) : NULL;
    BIO_free(bio);
    bio = text_bio(key_pem);
    identity->key = bio ? PEM_read_bio_PrivateKey(bio, NULL, NULL, no_passphrase) : NULL;
    BIO_free(bio);

    const char *problem = NULL;
    if (!identity->certificate)
        problem = "the CERTIFICATE block is missing or damaged";
    else if (!identity->key)
        problem = "the PRIVATE KEY block is missing, damaged or encrypted";
    else if (!X509_check_private_key(identity->certificate, identity->key))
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
    if (bio && PEM_write_bio_X509(bio, identity->certificate) &&
        PEM_write_bio_PrivateKey(bio, identity->key, NULL, NULL, 0, NULL, NULL)) {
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
    EVP_PKEY_free(identity->key);
    *identity = (struct identity){0};
}
