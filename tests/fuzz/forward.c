/* Targets for what `dtlsvpn forward` reads: a SOCKS client's messages, and a SPEC. */
#include "fuzz.h"

#include "dtlsvpn/forward/socks.h"
#include "dtlsvpn/forward/spec.h"

static void expect_terminated(const struct host_port *endpoint)
{
    ck_assert(memchr(endpoint->host, '\0', sizeof endpoint->host));
}

static enum socks_result read_message(bool is_request, struct bytes bytes, size_t *used)
{
    struct span copy = exact_copy(bytes);
    struct reader reader = reader_of(span_bytes(copy));
    struct socks_request request;
    enum socks_result result =
        is_request ? socks_read_request(&reader, &request) : socks_read_greeting(&reader);
    if (is_request && result == SOCKS_WHOLE) {
        expect_terminated(&request.target);
        ck_assert(request.target.host[0] != '\0');
        ck_assert(request.command == SOCKS_CONNECT || request.command == SOCKS_UDP_ASSOCIATE);
    }
    *used = bytes.size - reader.left;
    free(copy.data);
    return result;
}

/* However TCP cuts a message, the session waits for the rest, and its buffer is large enough. */
static bool try_message(bool is_request, struct bytes bytes)
{
    size_t size, used;
    enum socks_result result = read_message(is_request, bytes, &size);
    ck_assert(result != SOCKS_PARTIAL || bytes.size < SOCKS_MESSAGE_MAX);
    for (size_t cut = 0; result == SOCKS_WHOLE && cut <= size; cut++)
        quick_assert(read_message(is_request, (struct bytes){bytes.data, cut}, &used) ==
                     (cut < size ? SOCKS_PARTIAL : SOCKS_WHOLE));
    return result == SOCKS_WHOLE;
}

/* The header of an answer from an address reads as the same target. */
static bool try_datagram(struct bytes bytes)
{
    struct reader reader = reader_of(bytes);
    struct host_port target, again;
    if (!socks_read_datagram_header(&reader, &target))
        return false;
    expect_terminated(&target);
    struct endpoint source = {.port = target.port};
    struct ip_address ip;
    if (!ip_parse(target.host, &source.ip))
        return true;
    uint8_t memory[SOCKS_REPLY_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    socks_write_datagram_header(&writer, &source);
    reader = reader_of(writer_bytes(&writer));
    ck_assert(!writer.failed && socks_read_datagram_header(&reader, &again) &&
              reader_done(&reader));
    ck_assert(ip_parse(again.host, &ip) && ip_equal(&ip, &source.ip) && again.port == target.port);
    return true;
}

/* Whether it is a greeting, a request or a datagram, and then that. */
bool fuzz_socks(struct reader *input)
{
    unsigned kind = read_u8(input) % 3U;
    struct bytes bytes = take_rest(input);
    return kind == 2 ? try_datagram(bytes) : try_message(kind == 1, bytes);
}

/* The option, and then its value. */
bool fuzz_forward_spec(struct reader *input)
{
    static const enum forward_kind kinds[] = {FORWARD_LOCAL, FORWARD_REMOTE, FORWARD_SOCKS};
    enum forward_kind kind = kinds[read_u8(input) % COUNT_OF(kinds)];
    struct bytes rest = take_rest(input);
    struct span text = exact_memory(rest, rest.size + 1);
    struct forward_spec spec;
    struct error error = {0};
    bool accepted = forward_spec_parse(kind, (const char *)text.data, &spec, &error);
    free(text.data);
    if (!accepted) {
        ck_assert(error.exit_status == EXIT_USAGE && error.message[0] != '\0');
        return false;
    }
    expect_terminated(&spec.listen);
    expect_terminated(&spec.target);
    ck_assert(spec.listen.port != 0);
    ck_assert(kind == FORWARD_SOCKS || (spec.target.port != 0 && spec.target.host[0] != '\0'));
    return true;
}
