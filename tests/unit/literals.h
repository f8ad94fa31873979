/* Addresses written as text, for tests. */
#pragma once

#include "dtlsvpn/base/address.h"

#include "suite.h"

static inline struct prefix prefix_from(const char *text)
{
    struct prefix prefix;
    ck_assert_msg(prefix_parse(text, &prefix), "%s is no address", text);
    return prefix;
}

static inline struct endpoint endpoint_from(const char *address, uint16_t port)
{
    return (struct endpoint){prefix_from(address).ip, port};
}

static inline void expect_text(struct address_text actual, const char *expected)
{
    ck_assert_str_eq(actual.text, expected);
}
