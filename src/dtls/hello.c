/* RFC 6347, 4.2.1 and 4.2.2. */
#include "dtlsvpn/dtls/hello.h"

#include "dtlsvpn/dtls/extension.h"

enum { HANDSHAKE_HEADER_SIZE = 12, SESSION_ID_MAX = 32 };

/* The start of a message of `type`, if the record begins with one; else a failed reader. */
static struct reader first_fragment(const struct record *record, enum handshake_type type)
{
    struct reader reader = reader_of(span_bytes(record->body));
    uint8_t found = read_u8(&reader);
    uint64_t message_size = read_number(&reader, 3);
    read_u16(&reader); /* message_seq */
    uint64_t offset = read_number(&reader, 3);
    struct reader fragment = reader_of(read_vector(&reader, 3));
    fragment.failed = reader.failed || record->header.epoch != 0 ||
                      record->header.type != CONTENT_HANDSHAKE || found != type || offset != 0 ||
                      fragment.left > message_size;
    return fragment;
}

bool client_hello_read(const struct record *record, struct client_hello *hello)
{
    struct reader reader = first_fragment(record, HANDSHAKE_CLIENT_HELLO);
    const uint8_t *start = reader.next;
    uint16_t version = read_u16(&reader);
    hello->random = read_bytes(&reader, HELLO_RANDOM_SIZE);
    size_t session_id_size = read_vector(&reader, 1).size;
    hello->before_cookie = (struct bytes){start, (size_t)(reader.next - start)};
    hello->cookie = read_vector(&reader, 1);
    return !reader.failed && version >> 8 == RECORD_VERSION >> 8 &&
           session_id_size <= SESSION_ID_MAX;
}

void hello_write_verify_request(struct writer *writer, const struct record *request,
                                struct bytes cookie)
{
    size_t size = 2 + 1 + cookie.size;
    struct record_header header = {.type = CONTENT_HANDSHAKE,
                                   .version = RECORD_VERSION_1_0,
                                   .sequence = request->header.sequence};
    record_write_header(writer, &header, HANDSHAKE_HEADER_SIZE + size);
    write_number(writer, HANDSHAKE_VERIFY_REQUEST, 1);
    write_number(writer, size, 3);
    write_number(writer, 0, 2); /* message_seq */
    write_number(writer, 0, 3); /* fragment_offset */
    write_number(writer, size, 3);
    write_number(writer, RECORD_VERSION_1_0, 2);
    write_vector(writer, cookie, 1);
}

bool hello_read(const struct record *record, enum handshake_type type, struct hello *hello)
{
    return hello_read_body(first_fragment(record, type), type, hello);
}

bool hello_read_body(struct reader reader, enum handshake_type type, struct hello *hello)
{
    uint16_t version = read_u16(&reader);
    *hello = (struct hello){.version = version, .random = read_bytes(&reader, HELLO_RANDOM_SIZE)};
    if (reader.failed || version >> 8 != RECORD_VERSION >> 8)
        return false;

    read_vector(&reader, 1); /* the session ID */
    if (type == HANDSHAKE_CLIENT_HELLO) {
        read_vector(&reader, 1); /* the cookie */
        read_vector(&reader, 2); /* the suites */
        read_vector(&reader, 1); /* the compression methods */
    } else {
        hello->suite = read_u16(&reader);
        read_u8(&reader); /* the compression method */
    }
    if (reader.left > 0)
        hello->extensions = read_vector(&reader, 2);
    hello->complete = reader_done(&reader);
    return true;
}

bool hello_read_extensions(const struct hello *hello, enum handshake_type type,
                           struct extensions *extensions)
{
    struct reader reader = reader_of(hello->extensions);
    while (reader.left > 0) {
        uint16_t code = read_u16(&reader);
        struct bytes body = read_vector(&reader, 2);
        bool ours = code == EXTENSION_HEARTBEAT || code == EXTENSION_CID ||
                    code == EXTENSION_ROUTABILITY || code == EXTENSION_TUNNEL;
        if (ours && !extension_read(extensions, code, type == HANDSHAKE_CLIENT_HELLO, body))
            return false;
    }
    return !reader.failed;
}
