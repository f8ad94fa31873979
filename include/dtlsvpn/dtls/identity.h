/* Who an end is: a private key in a certificate, known to the other end by its pin. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/dtls/group.h"
#include "dtlsvpn/dtls/remote_key.h"

#include <openssl/x509.h>

enum { IDENTITY_PEM_MAX = 14 * 1024 }; /* with its chain and key, as one message to the worker */

enum { IDENTITY_MODULUS_BITS = 3072 }; /* of a new RSA or DSA key */

#define PIN_NAME_PREFIX "name:" /* pin_of_name() is the SHA-256 of this and the name */

/* The SHA-256 of a public key's DER SubjectPublicKeyInfo. */
struct pin {
    uint8_t bytes[32];
};

/* "sha256:" and 64 hexadecimal digits. */
struct pin_text {
    char text[72];
};

struct tpm_object;

struct identity {
    X509 *certificate;
    STACK_OF(X509) * chain; /* the CAs above it, upwards and without a root; NULL for none */
    EVP_PKEY *key;
    /* NULL unless a TPM has the private half. Then `key` is only the public half, and whoever wants
     * to sign sets `signer`. */
    struct tpm_object *tpm_key;
    struct signer signer;
};

/* Whose key or certificate it is. */
enum holder { HOLDER_CLIENT, HOLDER_SERVER };

MUST_CHECK bool pin_of_public_key(const X509_PUBKEY *key, struct pin *pin);
MUST_CHECK bool pin_of_certificate(const X509 *certificate, struct pin *pin);
/* Stands for a certified name where a pin is expected. No key has this pin. */
MUST_CHECK bool pin_of_name(const char *name, struct pin *pin);
/* Takes either case, with or without "sha256:" and colons between the bytes. */
MUST_CHECK bool pin_parse(const char *text, struct pin *pin);
struct pin_text pin_text(const struct pin *pin);
bool pin_equal(const struct pin *a, const struct pin *b);

/* Zeros stand for none. */
static inline bool pin_is_set(const struct pin *pin)
{
    return !pin_equal(pin, &(struct pin){0});
}

/* A new P-256 key. Its certificate is self-signed, valid for all time and says nothing about its
 * owner, because DTLS 1.2 sends it in clear. */
MUST_CHECK bool identity_generate(struct identity *identity, struct error *error);

/* The same with a key for `authentication`: ECDSA on `curve`, or RSA or DSA of 3072 bits. */
MUST_CHECK bool identity_generate_for(struct identity *identity, enum authentication authentication,
                                      const struct group *curve, struct error *error);
/* The same with a key of the kind, size and parameters of `model`. For DSA that is much quicker. */
MUST_CHECK bool identity_generate_like(struct identity *identity, EVP_PKEY *model,
                                       struct error *error);

/* The same around a key that a TPM has made, and that `signer` signs with. */
MUST_CHECK bool identity_around_tpm_key(struct identity *identity, const struct tpm_object *key,
                                        struct signer signer, struct error *error);

/* What to sign with, or NULL on failure. Afterwards close `remote`, which starts zeroed. */
EVP_PKEY *identity_signing_key(const struct identity *identity, struct remote_key *remote);

/* Fails unless `subject` has exactly one common name, of a length that a client's may have. */
MUST_CHECK bool identity_common_name(const X509_NAME *subject, char name[PEER_NAME_MAX + 1]);

/* The curve of an ECDSA key, or NULL if it has none that we know. */
const struct group *identity_curve(const EVP_PKEY *key);

/* Takes the first private key among PEM blocks, the first certificate for it, and that one's chain
 * from among the others, in any order. The two texts may be the same, with the key last. */
MUST_CHECK bool identity_from_pem(struct identity *identity, struct bytes certificate_pem,
                                  struct bytes key_pem, struct error *error);

/* Gives the identity the first of `certificates` that is for its key, and that one's chain from
 * among the others. False if there is none, and then nothing has changed. */
MUST_CHECK bool identity_take_certificate(struct identity *identity, struct bytes certificates_pem);

/* The certificate, its chain and the key as PEM text, for identity_free_pem(). NULL without
 * memory. */
char *identity_to_pem(const struct identity *identity);
/* Wipes and frees. */
void identity_free_pem(char *pem);

/* Accepts a zeroed identity. */
void identity_free(struct identity *identity);
