/* Writes the priority string that allows one suite, and nothing else. */
#include "state.h"

#include <openssl/obj_mac.h>

/* A ticket, a cached session or a renegotiation would each skip the check of the peer's key. */
#define POLICY           "NONE:+VERS-DTLS1.2:+COMP-NULL:+CTYPE-X509:%SERVER_PRECEDENCE:%NO_TICKETS"
#define ECDSA_SIGNATURES ":+SIGN-ECDSA-SHA256:+SIGN-ECDSA-SHA384:+SIGN-ECDSA-SHA512"
#define RSA_SIGNATURES                                                                             \
    ":+SIGN-RSA-PSS-RSAE-SHA256:+SIGN-RSA-PSS-RSAE-SHA384:+SIGN-RSA-PSS-RSAE-SHA512"               \
    ":+SIGN-RSA-SHA256:+SIGN-RSA-SHA384:+SIGN-RSA-SHA512"

gnutls_group_t gnu_group(const struct group *group)
{
    switch (group->nid) {
    case NID_X25519:
        return GNUTLS_GROUP_X25519;
    case NID_X448:
        return GNUTLS_GROUP_X448;
    case NID_X9_62_prime256v1:
        return GNUTLS_GROUP_SECP256R1;
    case NID_secp384r1:
        return GNUTLS_GROUP_SECP384R1;
    case NID_secp521r1:
        return GNUTLS_GROUP_SECP521R1;
    default:
        return GNUTLS_GROUP_INVALID;
    }
}

static void add(struct writer *text, const char *prefix, const char *name)
{
    write_bytes(text, prefix, strlen(prefix));
    write_bytes(text, name, strlen(name));
}

static bool add_suite(struct writer *text, const struct suite *suite)
{
    uint8_t code[2];
    gnutls_kx_algorithm_t exchange;
    gnutls_cipher_algorithm_t cipher;
    gnutls_mac_algorithm_t mac;
    for (size_t i = 0; gnu.cipher_suite_info(i, code, &exchange, &cipher, &mac, NULL); i++) {
        if ((code[0] << 8 | code[1]) != suite->code)
            continue;
        const char *names[] = {gnu.kx_get_name(exchange), gnu.cipher_get_name(cipher),
                               gnu.mac_get_name(mac)};
        for (size_t each = 0; each < COUNT_OF(names); each++)
            add(text, ":+", names[each] ?: "?");
        return true;
    }
    return false;
}

static void add_group(struct writer *text, const struct group *group)
{
    if (gnu_group(group) != GNUTLS_GROUP_INVALID)
        add(text, ":+GROUP-", gnu.group_get_name(gnu_group(group)) ?: "?");
}

gnutls_priority_t gnu_priority_new(const struct suite *suite, const struct group *group,
                                   bool has_authorities)
{
    uint8_t memory[512];
    struct writer text = writer_of(memory, sizeof memory);
    add(&text, POLICY, "");
    if (!add_suite(&text, suite))
        return NULL;
    bool rsa = suite->authentication == AUTHENTICATION_RSA;
    add(&text, !rsa || has_authorities ? ECDSA_SIGNATURES : "",
        rsa || has_authorities ? RSA_SIGNATURES : "");
    /* The list of curves also says which the peer's ECDSA key may be on, so the others follow. */
    if (group)
        add_group(&text, group);
    bool ecdsa = suite->authentication == AUTHENTICATION_ECDSA || has_authorities;
    for (size_t i = 0; ecdsa && group_at(i); i++)
        if (group_at(i) != group)
            add_group(&text, group_at(i));
    write_number(&text, '\0', 1);
    gnutls_priority_t priority;
    return !text.failed && gnu.priority_init(&priority, (char *)memory, NULL) == 0 ? priority
                                                                                   : NULL;
}

bool gnu_has_suite(const struct suite *suite)
{
    gnutls_priority_t trial = gnu_priority_new(suite, group_default(suite->exchange), false);
    if (trial)
        gnu.priority_deinit(trial);
    return trial != NULL;
}
