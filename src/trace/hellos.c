/* Takes the randoms, the suite, the CIDs and the features from the two hellos. */
#include "hellos.h"

/* With less of its random in the capture, one hello cannot be told from another. */
enum { RANDOM_SEEN_MIN = 12 };

bool hellos_read(const struct captured_record *captured, enum sender sender,
                 struct read_hello *read)
{
    enum handshake_type type =
        sender == SENT_BY_CLIENT ? HANDSHAKE_CLIENT_HELLO : HANDSHAKE_SERVER_HELLO;
    struct hello *hello = &read->hello;
    read->extensions = (struct extensions){.outermost = true, .offers_key_exchange = true};
    if (!hello_read(&captured->record, type, hello) ||
        hello->random.data + RANDOM_SEEN_MIN > captured->record.body.data + captured->body_captured)
        return false;
    hello->complete = hello->complete && captured_is_whole(captured) &&
                      hello_read_extensions(hello, type, &read->extensions);
    return true;
}

void hellos_take_client(struct conversations *conversations, struct generation *generation,
                        const struct read_hello *read)
{
    generation->client_layers = read->extensions.features.layer_count;
    generation->clear_instance = read->extensions.features.instance;
    memcpy(generation->source.client_random, read->hello.random.data, HELLO_RANDOM_SIZE);
    index_put(&conversations->by_random, &generation->by_random, generation,
              generation->source.client_random, HELLO_RANDOM_SIZE);
    if (read->hello.complete)
        conversations_set_cid(conversations, generation, SENT_BY_SERVER,
                              cid_bytes(&read->extensions.peer_cid));
}

void hellos_take_suite(struct generation *generation, const struct hello *hello)
{
    if (generation->answered)
        return;
    generation->answered = true;
    generation->suite_code = hello->suite;
    generation->is_dtls_1_0 = hello->version == RECORD_VERSION_1_0;
    generation->source.suite = generation->is_dtls_1_0 ? NULL : suite_find(hello->suite);
    memcpy(generation->source.server_random, hello->random.data, HELLO_RANDOM_SIZE);
}

void hellos_take_server(struct conversations *conversations, struct generation *generation,
                        const struct read_hello *read)
{
    const struct extensions *extensions = &read->extensions;
    bool first = !generation->answered;
    hellos_take_suite(generation, &read->hello);
    if (!first || !read->hello.complete)
        return;
    generation->features = extensions->features;
    generation->features_known = true;
    generation->conversation->layers = MAX(extensions->features.layer_count, (size_t)1);
    conversations_set_cid(conversations, generation, SENT_BY_CLIENT,
                          cid_bytes(&extensions->peer_cid));
    if (!extensions->features.cid)
        conversations_set_cid(conversations, generation, SENT_BY_SERVER, (struct bytes){0});
}
