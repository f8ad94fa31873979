/* Sets up Mbed TLS. */
#include "mbedtls_end.h"

#include "peer.h"

#include <mbedtls/error.h>

bool check(int result, const char *step, struct error *error)
{
    char reason[200];
    mbedtls_strerror(result, reason, sizeof reason);
    return result >= 0 || fail(error, "%s: %s", step, reason);
}

bool end_init(struct end *end, int role, struct error *error)
{
    mbedtls_ssl_config *config = &end->config;
    end->identity_count = 0;
    mbedtls_entropy_init(&end->entropy);
    mbedtls_ctr_drbg_init(&end->random);
    mbedtls_ssl_config_init(config);
    mbedtls_ssl_init(&end->ssl);
    if (!check(psa_crypto_init(), "set-up", error) ||
        !check(mbedtls_ctr_drbg_seed(&end->random, mbedtls_entropy_func, &end->entropy, NULL, 0),
               "set-up", error) ||
        !check(mbedtls_ssl_config_defaults(config, role, MBEDTLS_SSL_TRANSPORT_DATAGRAM,
                                           MBEDTLS_SSL_PRESET_DEFAULT),
               "set-up", error))
        return false;
    mbedtls_ssl_conf_rng(config, mbedtls_ctr_drbg_random, &end->random);
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_NONE);
    mbedtls_ssl_conf_read_timeout(config, PEER_TIMEOUT_MS);
    mbedtls_ssl_set_timer_cb(&end->ssl, &end->timer, mbedtls_timing_set_delay,
                             mbedtls_timing_get_delay);
    return true;
}

void end_free(struct end *end)
{
    mbedtls_ssl_free(&end->ssl);
    mbedtls_ssl_config_free(&end->config);
    for (size_t i = 0; i < end->identity_count; i++) {
        mbedtls_pk_free(&end->keys[i]);
        mbedtls_x509_crt_free(&end->certificates[i]);
    }
    mbedtls_ctr_drbg_free(&end->random);
    mbedtls_entropy_free(&end->entropy);
    mbedtls_psa_crypto_free();
}

bool end_add_identity(struct end *end, const char *file, struct error *error)
{
    if (end->identity_count == END_IDENTITIES_MAX)
        return fail(error, "%s: too many identities", file);
    mbedtls_x509_crt *certificate = &end->certificates[end->identity_count];
    mbedtls_pk_context *key = &end->keys[end->identity_count++];
    mbedtls_x509_crt_init(certificate);
    mbedtls_pk_init(key);
    return check(mbedtls_x509_crt_parse_file(certificate, file), file, error) &&
           check(mbedtls_pk_parse_keyfile(key, file, NULL, mbedtls_ctr_drbg_random, &end->random),
                 file, error) &&
           check(mbedtls_ssl_conf_own_cert(&end->config, certificate, key), file, error);
}

bool end_start(struct end *end, bool with_cid, struct error *error)
{
    /* Of a size that neither end of ours has. */
    static const uint8_t cid[] = {'m', 'b', 'e', 'd', '3'};
    int use = with_cid ? MBEDTLS_SSL_CID_ENABLED : MBEDTLS_SSL_CID_DISABLED;
    return check(mbedtls_ssl_conf_cid(&end->config, sizeof cid, MBEDTLS_SSL_UNEXPECTED_CID_FAIL),
                 "set-up", error) &&
           check(mbedtls_ssl_setup(&end->ssl, &end->config), "set-up", error) &&
           check(mbedtls_ssl_set_cid(&end->ssl, use, cid, sizeof cid), "set-up", error);
}
