/* The table of groups. */
#include "dtlsvpn/dtls/group.h"

#include <openssl/obj_mac.h>
#include <strings.h>

/* The first of each kind is its default. */
static const struct group groups[] = {
    {"X25519", NID_X25519, EXCHANGE_ECDHE},
    {"X448", NID_X448, EXCHANGE_ECDHE},
    {"P-256", NID_X9_62_prime256v1, EXCHANGE_ECDHE},
    {"P-384", NID_secp384r1, EXCHANGE_ECDHE},
    {"P-521", NID_secp521r1, EXCHANGE_ECDHE},
    {"brainpoolP256r1", NID_brainpoolP256r1, EXCHANGE_ECDHE},
    {"brainpoolP384r1", NID_brainpoolP384r1, EXCHANGE_ECDHE},
    {"brainpoolP512r1", NID_brainpoolP512r1, EXCHANGE_ECDHE},
    {"ffdhe3072", NID_ffdhe3072, EXCHANGE_DHE},
    {"ffdhe2048", NID_ffdhe2048, EXCHANGE_DHE},
    {"ffdhe4096", NID_ffdhe4096, EXCHANGE_DHE},
};

const struct group *group_at(size_t index)
{
    return index < COUNT_OF(groups) ? &groups[index] : NULL;
}

const struct group *group_named(const char *name)
{
    size_t i = 0;
    while (group_at(i) && strcasecmp(groups[i].name, name) != 0)
        i++;
    return group_at(i);
}

const struct group *group_of_nid(int nid)
{
    size_t i = 0;
    while (group_at(i) && groups[i].nid != nid)
        i++;
    return group_at(i);
}

const struct group *group_default(enum exchange exchange)
{
    size_t i = 0;
    while (group_at(i) && groups[i].exchange != exchange)
        i++;
    return group_at(i);
}

bool group_is_in(const struct group *group, enum library library)
{
    return library == LIBRARY_OPENSSL || strncasecmp(group->name, "brainpool", 9) != 0;
}
