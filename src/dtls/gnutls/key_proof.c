/* Writes and checks a key proof with GnuTLS. */
#include "state.h"

#include "dtls/failure.h"

#include <stdlib.h>

bool gnu_write_chain(const struct dtls_context *context, struct writer *writer)
{
    const struct gnu_identity *identity = gnu_context(context)->identity;
    size_t total = 0;
    for (unsigned i = 0; i < identity->count; i++)
        total += 3 + (size_t)identity->chain[i].cert.size;
    write_number(writer, total, 3);
    for (unsigned i = 0; i < identity->count; i++)
        write_vector(writer, gnu_bytes(identity->chain[i].cert), 3);
    return !writer->failed;
}

static gnutls_sign_algorithm_t signature_for(int algorithm)
{
    return algorithm == GNUTLS_PK_RSA ? GNUTLS_SIGN_RSA_PSS_RSAE_SHA256 : GNUTLS_SIGN_ECDSA_SHA256;
}

bool gnu_sign(const struct dtls_context *context, struct bytes content, struct writer *writer)
{
    gnutls_privkey_t key = gnu_context(context)->identity->key;
    gnutls_datum_t data = gnu_datum(content), signature;
    if (gnu.privkey_sign_data2(key, signature_for(gnu.privkey_get_pk_algorithm(key, NULL)), 0,
                               &data, &signature) < 0)
        return false;
    write_vector(writer, gnu_bytes(signature), 2);
    free(signature.data);
    return true;
}

/* Returns how many there are, or 0 unless the list is certificates and nothing else. */
static size_t split_chain(struct bytes list, gnutls_datum_t certificates[GNU_CHAIN_MAX])
{
    struct reader reader = reader_of(list);
    size_t count = 0;
    while (reader.left > 0 && count < GNU_CHAIN_MAX)
        certificates[count++] = gnu_datum(read_vector(&reader, 3));
    return reader_done(&reader) ? count : 0;
}

bool gnu_check_proof(struct engine *engine, const struct key_proof *proof, struct refusal *refusal)
{
    gnutls_datum_t certificates[GNU_CHAIN_MAX];
    gnutls_pubkey_t key =
        gnu_judge(engine, certificates, split_chain(proof->chain, certificates), refusal);
    if (!key)
        return false;
    gnutls_datum_t content = gnu_datum(proof->content), signature = gnu_datum(proof->signature);
    int result = gnu.pubkey_verify_data2(key, signature_for(gnu.pubkey_get_pk_algorithm(key, NULL)),
                                         0, &content, &signature);
    gnu.pubkey_deinit(key);
    return result >= 0 || refuse(refusal, ALERT_BAD_CERTIFICATE,
                                 failure_of(FAULT_OTHER, "the client has sent a bad signature"));
}
