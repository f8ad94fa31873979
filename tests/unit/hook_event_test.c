/* What the supervisor makes of a worker's hook events, honest or not. */
#include "literals.h"
#include "suite.h"

#include "daemon/hook_event.h"

enum { AT_HOOK, AT_CAUSE, AT_PEER_LENGTH };

static uint8_t memory[HOOK_EVENT_SIZE_MAX];
static struct hook_event hook_event;

static struct bytes encode(const char *peer, const char *link, const char *reason)
{
    struct path_view path = {
        .flow = {endpoint_from("2001:db8::2", 40000), endpoint_from("2001:db8::1", 4433)}};
    memcpy(path.link, link, strlen(link) + 1);
    struct event event = {EVENT_HANDOVER, peer, reason, &path, .from = &path, .cause = CAUSE_LOSS};
    struct writer writer = writer_of(memory, sizeof memory);
    ck_assert(hook_event_write(&writer, &event));
    return writer_bytes(&writer);
}

START_TEST(longest_hook_event_arrives_whole)
{
    char peer[PEER_NAME_MAX + 1] = "a.b_c-d@";
    char reason[2 * HOOK_EVENT_REASON_MAX] = "";
    memset(peer + strlen(peer), 'e', PEER_NAME_MAX - strlen(peer));
    memset(reason, 'r', sizeof reason - 1);
    ck_assert(hook_event_read(encode(peer, "enx0123456789ab", reason), &hook_event));
    ck_assert(hook_event.hook == HOOK_HANDOVER && hook_event.cause == CAUSE_LOSS);
    ck_assert_str_eq(hook_event.peer, peer);
    ck_assert_uint_eq(strlen(hook_event.reason), HOOK_EVENT_REASON_MAX);
    ck_assert_str_eq(hook_event.from.link, "enx0123456789ab");
    ck_assert_str_eq(endpoint_text(&hook_event.path.remote).text, "[2001:db8::1]:4433");
}
END_TEST

START_TEST(text_loses_what_a_shell_or_a_terminal_would_interpret)
{
    ck_assert(
        hook_event_read(encode("../x", "`id`", "a;$(b)\n'c' \"*\"\x1b\xc2\x9b"), &hook_event));
    ck_assert_str_eq(hook_event.peer, ".._x");
    ck_assert_str_eq(hook_event.path.link, "_id_");
    ck_assert_str_eq(hook_event.reason, "a___b___c_ ______");

    struct bytes encoded = encode("ab", "", "");
    memory[AT_PEER_LENGTH + 1] = '\0'; /* would end one variable and begin another */
    ck_assert(hook_event_read(encoded, &hook_event));
    ck_assert_str_eq(hook_event.peer, "_b");
}
END_TEST

START_TEST(malformed_hook_events_are_refused)
{
    struct bytes whole = encode("laptop", "eth0", "why");
    for (size_t size = 0; size <= whole.size + 1; size++)
        ck_assert(hook_event_read((struct bytes){memory, size}, &hook_event) ==
                  (size == whole.size));
    for (size_t at = AT_HOOK; at <= AT_PEER_LENGTH; at++) {
        encode("laptop", "eth0", "why");
        memory[at] = PEER_NAME_MAX + 1;
        ck_assert(!hook_event_read(whole, &hook_event));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, longest_hook_event_arrives_whole);
    tcase_add_test(tests, text_loses_what_a_shell_or_a_terminal_would_interpret);
    tcase_add_test(tests, malformed_hook_events_are_refused);
}
