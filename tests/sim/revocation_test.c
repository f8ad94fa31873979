/* A CRL that comes in the middle of a handshake, when the certificate has already passed. */
#include "world.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

static struct identity authority;
static X509 *clients_certificate;
static bool revoked;

static void sign(X509 *certificate, const char *name, int extension_id, const char *value)
{
    X509_NAME *subject = X509_NAME_new();
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, extension_id, value);
    while (X509_get_ext_count(certificate) > 0)
        X509_EXTENSION_free(X509_delete_ext(certificate, 0));
    ck_assert(
        X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC, (const uint8_t *)name, -1, -1, 0));
    ck_assert(X509_set_subject_name(certificate, subject));
    ck_assert(X509_set_issuer_name(certificate, X509_get_subject_name(authority.certificate)));
    ck_assert(X509_set_version(certificate, X509_VERSION_3) &&
              X509_add_ext(certificate, extension, -1));
    ck_assert(X509_sign(certificate, authority.key, EVP_sha256()));
    X509_EXTENSION_free(extension);
    X509_NAME_free(subject);
}

/* The authority's certificate and its CRL, which lists `listed` unless that is NULL. To be
 * freed. */
static char *authority_pem(X509 *listed)
{
    X509_CRL *crl = X509_CRL_new();
    ASN1_TIME *now = X509_gmtime_adj(NULL, 0);
    ck_assert(X509_CRL_set_issuer_name(crl, X509_get_subject_name(authority.certificate)));
    ck_assert(X509_CRL_set1_lastUpdate(crl, now));
    if (listed) {
        X509_REVOKED *entry = X509_REVOKED_new();
        ck_assert(X509_REVOKED_set_serialNumber(entry, X509_get_serialNumber(listed)));
        ck_assert(X509_REVOKED_set_revocationDate(entry, now) && X509_CRL_add0_revoked(crl, entry));
    }
    ck_assert(X509_CRL_sign(crl, authority.key, EVP_sha256()));

    char *pem;
    size_t size;
    FILE *out = open_memstream(&pem, &size);
    ck_assert(PEM_write_X509(out, authority.certificate) && PEM_write_X509_CRL(out, crl));
    fclose(out);
    ASN1_TIME_free(now);
    X509_CRL_free(crl);
    return pem;
}

static struct identity identity_at(const struct world *world, enum direction sending, size_t layer)
{
    const SSL_CTX *ssl = world_libssl(world, sending, layer);
    return (struct identity){.certificate = SSL_CTX_get0_certificate(ssl),
                             .key = SSL_CTX_get0_privatekey(ssl)};
}

static void replace_outer_layer(struct world *world, enum direction sending, struct layer layer)
{
    layer.suite = suite_named(world_modern_layer(0).suite);
    layer.group = group_named(world_modern_layer(0).group);
    struct error error;
    struct dtls_context *old = world->contexts[sending][0];
    world->contexts[sending][0] = dtls_context_new(
        &(struct dtls_options){.server = sending == DOWN, .layer = &layer}, &error);
    ck_assert_msg(world->contexts[sending][0], "%s", error.message);
    if (sending == UP)
        world_kill_and_start_client(world);
    dtls_context_free(old);
}

static void register_by_name(struct world *world)
{
    const struct prefix own = {{{10, 77, 0, 1}, 4}, 16}, address = {{{10, 77, 0, 2}, 4}, 16};
    struct client_record client = {.name = "client", .addresses = {&address, 1}};
    ck_assert(pin_of_name(client.name, &client.credentials.pins[0]));
    ck_assert(
        pin_of_certificate(identity_at(world, UP, 1).certificate, &client.credentials.pins[1]));
    struct client_table all = {
        .mtu = TUNNEL_MTU_MIN, .addresses = {&own, 1}, .clients = &client, .client_count = 1};
    struct registry *prepared = server_prepare_clients(world->server, &all);
    ck_assert_ptr_nonnull(prepared);
    server_set_clients(world->server, &all, prepared);
}

/* Two layers, in the outer of which the server goes by the authority. */
static struct world *world_with_authority(void)
{
    struct world *world = world_new((struct world_options){.layers = 2});
    struct error error;
    struct layer client = {0}, server = {.identity = identity_at(world, DOWN, 0)};
    ck_assert(identity_generate(&authority, &error) && identity_generate(&client.identity, &error));
    sign(authority.certificate, "authority", NID_basic_constraints, "CA:TRUE");
    sign(client.identity.certificate, "client", NID_ext_key_usage, "clientAuth");
    clients_certificate = X509_dup(client.identity.certificate);
    server.authorities = authority_pem(NULL);

    world_kill_server(world);
    replace_outer_layer(world, UP, client);
    replace_outer_layer(world, DOWN, server);
    world_start_server(world);
    register_by_name(world);
    layer_free(&client);
    free(server.authorities);
    return world;
}

/* The server's ChangeCipherSpec shows that it has accepted the outer layer. */
static bool publish_crl_between_the_layers(struct world *world, size_t link,
                                           enum direction direction, struct bytes datagram)
{
    (void)link;
    if (direction == DOWN && datagram.data[0] == CONTENT_CHANGE_CIPHER_SPEC) {
        struct error error;
        char *pem = authority_pem(revoked ? clients_certificate : NULL);
        ck_assert(dtls_context_set_authorities(world->contexts[DOWN][0], pem, &error));
        free(pem);
        world->tap = NULL;
    }
    return true;
}

START_TEST(a_crl_between_two_layers_stops_only_the_client_that_it_lists)
{
    revoked = _i;
    struct world *world = world_with_authority();
    world->tap = publish_crl_between_the_layers;
    ck_assert(world_await_up(world, 100 * MILLISECOND) != revoked);
    ck_assert(world->tap == NULL);
    ck_assert_uint_eq(world->server_end.events[EVENT_CONNECTED], !revoked);
    if (revoked)
        ck_assert_ptr_nonnull(strstr(world->server_end.last_reason, "has been revoked"));
    world_free(world);
    X509_free(clients_certificate);
    identity_free(&authority);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_crl_between_two_layers_stops_only_the_client_that_it_lists, 0, 2);
}
