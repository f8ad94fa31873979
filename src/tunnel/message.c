/* Each message is a type, a field of fixed numbers and, for some, a field of data. */
#include "dtlsvpn/tunnel/message.h"

#include <assert.h>

enum { TAG_NUMBERS = 1, TAG_DATA = 2 };

bool field_read(struct reader *reader, uint8_t *tag, struct reader *value)
{
    if (reader->left == 0)
        return false;
    *tag = read_u8(reader);
    *value = reader_of(read_vector(reader, 2));
    return !reader->failed;
}

void field_write(struct writer *writer, uint8_t tag, struct bytes value)
{
    write_number(writer, tag, 1);
    write_vector(writer, value, 2);
}

/* Of a chunk's total and offset. */
static size_t size_width(uint8_t type)
{
    return type == MESSAGE_CRL_WANTED || type == MESSAGE_CRL ? 4 : 2;
}

bool message_read(struct bytes content, struct message *message)
{
    struct reader reader = reader_of(content);
    struct reader numbers = {.failed = true};
    struct bytes data = {content.data, 0};
    message->type = read_u8(&reader);
    uint8_t tag;
    for (struct reader value; field_read(&reader, &tag, &value);) {
        if (tag == TAG_NUMBERS)
            numbers = value;
        else if (tag == TAG_DATA)
            data = read_bytes(&value, value.left);
    }

    switch (message->type) {
    case MESSAGE_SETTINGS_WANTED:
    case MESSAGE_SETTINGS:
    case MESSAGE_CRL_WANTED:
    case MESSAGE_CRL:
        message->chunk.generation = read_u32(&numbers);
        message->chunk.total = (uint32_t)read_number(&numbers, size_width(message->type));
        message->chunk.offset = (uint32_t)read_number(&numbers, size_width(message->type));
        message->chunk.data = data;
        break;
    case MESSAGE_ACK:
        message->ack.end = read_number(&numbers, 6);
        message->ack.latest = read_number(&numbers, 8);
        message->ack.sent = read_u32(&numbers);
        message->ack.echo_sent = read_u32(&numbers);
        message->ack.echo_arrived = read_u32(&numbers);
        break;
    case MESSAGE_FRAGMENT:
        message->fragment.id = read_u32(&numbers);
        message->fragment.total = read_u16(&numbers);
        message->fragment.offset = read_u16(&numbers);
        message->fragment.data = data;
        break;
    case MESSAGE_REPLACED:
        message->chunk = (struct chunk){.data = {content.data, 0}};
        break;
    default:
        return false;
    }
    return !reader.failed && !numbers.failed;
}

void message_write(struct writer *writer, const struct message *message)
{
    uint8_t memory[MESSAGE_OVERHEAD_MAX];
    struct writer numbers = writer_of(memory, sizeof memory);
    struct bytes data = {0};
    if (message->type == MESSAGE_ACK) {
        write_number(&numbers, message->ack.end, 6);
        write_number(&numbers, message->ack.latest, 8);
        write_number(&numbers, message->ack.sent, 4);
        write_number(&numbers, message->ack.echo_sent, 4);
        write_number(&numbers, message->ack.echo_arrived, 4);
    } else if (message->type == MESSAGE_FRAGMENT) {
        write_number(&numbers, message->fragment.id, 4);
        write_number(&numbers, message->fragment.total, 2);
        write_number(&numbers, message->fragment.offset, 2);
        data = message->fragment.data;
    } else if (message->type != MESSAGE_REPLACED) {
        write_number(&numbers, message->chunk.generation, 4);
        write_number(&numbers, message->chunk.total, size_width(message->type));
        write_number(&numbers, message->chunk.offset, size_width(message->type));
        data = message->chunk.data;
    }
    assert(!numbers.failed);
    write_number(writer, message->type, 1);
    field_write(writer, TAG_NUMBERS, writer_bytes(&numbers));
    if (data.size > 0)
        field_write(writer, TAG_DATA, data);
}
