/* Targets for the messages in records. What is read must survive being written and read again. */
#include "fuzz.h"

#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/routability.h"
#include "dtlsvpn/tunnel/message.h"

static void expect_heartbeat_payload_to_survive(struct bytes payload)
{
    struct heartbeat_payload fields;
    if (!heartbeat_payload_read(payload, &fields))
        return;
    enum { FLAGS_AT = 8, FLAGS_OF_CLIENT = 3, FLAG_NAT_PROBE = 4 };
    struct span expected = exact_memory(payload, HEARTBEAT_PAYLOAD_SIZE);
    expected.data[FLAGS_AT] &=
        fields.nat_silence > 0 ? FLAGS_OF_CLIENT | FLAG_NAT_PROBE : FLAGS_OF_CLIENT;
    uint8_t memory[HEARTBEAT_PAYLOAD_SIZE];
    struct writer writer = writer_of(memory, sizeof memory);
    heartbeat_payload_write(&writer, &fields);
    ck_assert(same_bytes(writer_bytes(&writer), span_bytes(expected)));
    free(expected.data);
}

bool fuzz_heartbeat(struct reader *input)
{
    struct bytes content = take_rest(input);
    struct heartbeat heartbeat, echo;
    if (!heartbeat_read(content, &heartbeat))
        return false;
    expect_inside(heartbeat.payload, content);
    expect_heartbeat_payload_to_survive(heartbeat.payload);

    struct random_source random = entropy_source();
    struct span answer =
        exact_memory((struct bytes){0}, heartbeat.payload.size + HEARTBEAT_OVERHEAD);
    ck_assert(answer.size <= content.size);
    heartbeat_write(answer, &(struct heartbeat){HEARTBEAT_RESPONSE, heartbeat.payload}, &random);
    ck_assert(heartbeat_read(span_bytes(answer), &echo) &&
              same_bytes(echo.payload, heartbeat.payload));
    free(answer.data);
    return true;
}

bool fuzz_routability(struct reader *input)
{
    struct bytes content = take_rest(input);
    struct routability message;
    if (!routability_read(content, &message))
        return false;
    uint8_t memory[ROUTABILITY_SIZE];
    struct writer writer = writer_of(memory, sizeof memory);
    routability_write(&writer, &message);
    ck_assert(message.type <= PATH_DROP && same_bytes(writer_bytes(&writer), content));
    return true;
}

static struct bytes data_of(const struct message *message)
{
    if (message->type >= MESSAGE_ACK)
        return (struct bytes){0};
    return message->type == MESSAGE_FRAGMENT ? message->fragment.data : message->chunk.data;
}

/* To be freed. */
static struct span encode(const struct message *message)
{
    struct span room = exact_memory((struct bytes){0}, MESSAGE_SIZE_MAX + data_of(message).size);
    struct writer writer = writer_of(room.data, room.size);
    message_write(&writer, message);
    ck_assert(!writer.failed);
    return (struct span){room.data, writer.size};
}

bool fuzz_message(struct reader *input)
{
    struct bytes content = take_rest(input);
    struct message message, again;
    if (!message_read(content, &message))
        return false;
    expect_inside(data_of(&message), content);
    struct span first = encode(&message);
    ck_assert(first.size <= content.size && message_read(span_bytes(first), &again));
    struct span second = encode(&again);
    ck_assert(same_bytes(span_bytes(first), span_bytes(second)));
    free(first.data);
    free(second.data);
    return true;
}
