/* The callbacks through which GnuTLS gets this end's key, and has the peer's judged. */
#include "state.h"

#include "dtls/trust.h"

#include <stdlib.h>

/* GnuTLS frees these, by default with free(). */
static int give_psk(const struct engine *engine, gnutls_datum_t *key)
{
    key->size = sizeof engine->expected.bytes;
    key->data = engine->pinned ? malloc(key->size) : NULL;
    if (!key->data)
        return -1;
    memcpy(key->data, engine->expected.bytes, key->size);
    return 0;
}

static int give_server_psk(gnutls_session_t session, const char *identity, gnutls_datum_t *key)
{
    (void)identity;
    return give_psk(gnu.session_get_ptr(session), key);
}

static int give_client_psk(gnutls_session_t session, char **identity, gnutls_datum_t *key)
{
    struct engine *engine = gnu.session_get_ptr(session);
    trust_follow_psk_hint(engine, gnu.psk_client_get_hint(session));
    *identity = strdup(PSK_IDENTITY);
    if (*identity && give_psk(engine, key) == 0)
        return 0;
    free(*identity);
    *identity = NULL;
    return -1;
}

static bool add_server_psk(const struct engine *engine, struct gnu_engine *own)
{
    struct psk_hint hint;
    if (gnu.psk_allocate_server_credentials(&own->server_psk) < 0)
        return false;
    gnu.psk_set_server_credentials_function(own->server_psk, give_server_psk);
    return trust_psk_hint(engine, &engine->expected, &hint) &&
           gnu.psk_set_server_credentials_hint(own->server_psk, hint.text) == 0 &&
           gnu.credentials_set(own->session, GNUTLS_CRD_PSK, own->server_psk) == 0;
}

static bool add_client_psk(struct gnu_engine *own)
{
    if (gnu.psk_allocate_client_credentials(&own->client_psk) < 0)
        return false;
    gnu.psk_set_client_credentials_function(own->client_psk, give_client_psk);
    return gnu.credentials_set(own->session, GNUTLS_CRD_PSK, own->client_psk) == 0;
}

/* With the key exchange, a client's certificate comes later. No signature covers a
 * CertificateRequest, so the client must have nothing to give to a forged one. */
static int give_certificate(gnutls_session_t session, const gnutls_datum_t *issuers,
                            int issuer_count, const gnutls_pk_algorithm_t *algorithms,
                            int algorithm_count, gnutls_pcert_st **chain, unsigned *count,
                            gnutls_privkey_t *key)
{
    (void)issuers, (void)issuer_count, (void)algorithms, (void)algorithm_count;
    const struct engine *engine = gnu.session_get_ptr(session);
    struct gnu_identity *identity = gnu_engine(engine)->identity;
    bool gives = identity && (engine->context->options.server ||
                              !extensions_have_key_exchange(&engine->extensions));
    *chain = gives ? identity->chain : NULL;
    *count = gives ? identity->count : 0;
    *key = gives ? identity->key : NULL;
    return 0;
}

/* GnuTLS checks that the peer holds the key. */
static int check_certificate(gnutls_session_t session)
{
    struct engine *engine = gnu.session_get_ptr(session);
    struct gnu_engine *own = gnu_engine(engine);
    unsigned count = 0;
    const gnutls_datum_t *certificates = gnu.certificate_get_peers(session, &count);
    gnutls_pubkey_t key = gnu_judge(engine, certificates, certificates ? count : 0, &own->refusal);
    own->has_refused = !key;
    gnu.pubkey_deinit(key);
    return own->has_refused ? GNUTLS_E_CERTIFICATE_ERROR : 0;
}

bool gnu_add_credentials(struct engine *engine)
{
    struct gnu_engine *own = gnu_engine(engine);
    bool server = engine->context->options.server;
    if (dtls_context_proof(engine->context) == PROOF_PSK)
        return server ? add_server_psk(engine, own) : add_client_psk(own);
    own->identity = gnu_identity_hold(gnu_context(engine->context)->identity);
    if (gnu.certificate_allocate_credentials(&own->certificates) < 0)
        return false;
    gnu.certificate_set_retrieve_function2(own->certificates, give_certificate);
    gnu.certificate_set_verify_function(own->certificates, check_certificate);
    if (server)
        gnu.certificate_server_set_request(own->session, GNUTLS_CERT_REQUIRE);
    return gnu.credentials_set(own->session, GNUTLS_CRD_CERTIFICATE, own->certificates) == 0;
}

void gnu_free_credentials(struct gnu_engine *own)
{
    if (own->certificates)
        gnu.certificate_free_credentials(own->certificates);
    if (own->client_psk)
        gnu.psk_free_client_credentials(own->client_psk);
    if (own->server_psk)
        gnu.psk_free_server_credentials(own->server_psk);
    gnu_identity_release(own->identity);
}
