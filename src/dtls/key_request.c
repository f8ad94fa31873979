/* Writes and reads certificate requests. */
#include "dtlsvpn/dtls/key_request.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

static bool ask_for_client_use(X509_REQ *request)
{
    STACK_OF(X509_EXTENSION) *extensions = NULL;
    X509_EXTENSION *usage = X509V3_EXT_nconf_nid(NULL, NULL, NID_ext_key_usage, "clientAuth");
    bool done = usage && X509v3_add_ext(&extensions, usage, -1) &&
                X509_REQ_add_extensions(request, extensions);
    X509_EXTENSION_free(usage);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    return done;
}

char *key_request_make(const struct identity *identity, const char *name, struct error *error)
{
    char *pem = NULL;
    X509_REQ *request = X509_REQ_new();
    X509_NAME *subject = X509_NAME_new();
    BIO *bio = BIO_new(BIO_s_mem());
    struct remote_key remote = {0};
    EVP_PKEY *signing_key = identity_signing_key(identity, &remote);
    if (request && subject && bio && signing_key &&
        X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC, (const uint8_t *)name, -1,
                                   -1, 0) &&
        X509_REQ_set_subject_name(request, subject) &&
        X509_REQ_set_pubkey(request, identity->key) && ask_for_client_use(request) &&
        X509_REQ_sign(request, signing_key, EVP_sha256()) > 0 &&
        PEM_write_bio_X509_REQ(bio, request)) {
        char *text;
        long size = BIO_get_mem_data(bio, &text);
        pem = OPENSSL_strndup(text, (size_t)size);
    }
    BIO_free(bio);
    X509_NAME_free(subject);
    X509_REQ_free(request);
    remote_key_close(&remote);
    if (!pem) {
        const char *reason = ERR_reason_error_string(ERR_get_error());
        error_set(error, EXIT_FAILURE, "OpenSSL cannot make a request: %s",
                  reason ? reason : "out of memory");
    }
    return pem;
}

bool key_request_read(struct key_request *request, const char *pem, struct error *error)
{
    char no_passphrase[] = "";
    BIO *bio = BIO_new_mem_buf(pem, -1);
    X509_REQ *parsed = bio ? PEM_read_bio_X509_REQ(bio, NULL, NULL, no_passphrase) : NULL;
    *request = (struct key_request){.key = parsed ? X509_REQ_get_pubkey(parsed) : NULL};
    request->subject = parsed ? X509_NAME_dup(X509_REQ_get_subject_name(parsed)) : NULL;
    bool done = request->key && request->subject && X509_REQ_verify(parsed, request->key) > 0 &&
                pin_of_public_key(X509_REQ_get_X509_PUBKEY(parsed), &request->pin);
    if (done && !identity_common_name(X509_REQ_get_subject_name(parsed), request->name))
        request->name[0] = '\0';
    X509_REQ_free(parsed);
    BIO_free(bio);
    ERR_clear_error();
    return done || fail_usage(error, "the CERTIFICATE REQUEST block is damaged; copy it again");
}

void key_request_free(struct key_request *request)
{
    EVP_PKEY_free(request->key);
    X509_NAME_free(request->subject);
    *request = (struct key_request){0};
}
