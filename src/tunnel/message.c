/* Each message is a type, a field of fixed numbers and, for some, a field of data. */
#include "dtlsvpn/tunnel/message.h"

#include <assert.h>

enum { TAG_NUMBERS = 1, TAG_DATA = 2 };
enum { REPORT_SATURATED = 1, REPORT_LOSSY = 2 };

#define BYTES_PER_KBIT 125.0
#define LOSS_SCALE     10000.0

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

static void read_chunk(struct reader *numbers, struct bytes data, struct message *message)
{
    message->chunk.generation = read_u32(numbers);
    message->chunk.total = (uint32_t)read_number(numbers, size_width(message->type));
    message->chunk.offset = (uint32_t)read_number(numbers, size_width(message->type));
    message->chunk.data = data;
    message->chunk.rotating = numbers->left >= sizeof message->chunk.stored_rotation;
    message->chunk.stored_rotation = message->chunk.rotating ? read_u32(numbers) : 0;
}

static struct bytes write_chunk(struct writer *numbers, const struct message *message)
{
    write_number(numbers, message->chunk.generation, 4);
    write_number(numbers, message->chunk.total, size_width(message->type));
    write_number(numbers, message->chunk.offset, size_width(message->type));
    if (message->chunk.rotating)
        write_number(numbers, message->chunk.stored_rotation, 4);
    return message->chunk.data;
}

static void read_fragment(struct reader *numbers, struct bytes data, struct fragment *fragment)
{
    fragment->id = read_u32(numbers);
    fragment->total = read_u16(numbers);
    fragment->offset = read_u16(numbers);
    fragment->data = data;
}

static struct bytes write_fragment(struct writer *numbers, const struct fragment *fragment)
{
    write_number(numbers, fragment->id, 4);
    write_number(numbers, fragment->total, 2);
    write_number(numbers, fragment->offset, 2);
    return fragment->data;
}

static void read_ack(struct reader *numbers, struct bytes data, struct ack *ack)
{
    ack->space = read_u32(numbers);
    ack->largest = read_number(numbers, 6);
    ack->largest_arrival = read_u32(numbers);
    ack->held = read_u32(numbers);
    ack->first_distance = read_u16(numbers);
    ack->first_arrival = read_u32(numbers);
    struct reader runs = reader_of(data);
    for (ack->run_count = 0; ack->run_count < ACK_RUNS_MAX && runs.left >= 2; ack->run_count++)
        ack->runs[ack->run_count] = read_u16(&runs);
}

static struct bytes write_ack(struct writer *numbers, struct writer *runs, const struct ack *ack)
{
    write_number(numbers, ack->space, 4);
    write_number(numbers, ack->largest, 6);
    write_number(numbers, ack->largest_arrival, 4);
    write_number(numbers, ack->held, 4);
    write_number(numbers, ack->first_distance, 2);
    write_number(numbers, ack->first_arrival, 4);
    for (size_t i = 0; i < ack->run_count; i++)
        write_number(runs, ack->runs[i], 2);
    return writer_bytes(runs);
}

static void read_report(struct reader *numbers, struct rate_report *report)
{
    report->rate = read_u32(numbers) * BYTES_PER_KBIT;
    double loss = read_u16(numbers) / LOSS_SCALE;
    report->loss = MIN(loss, 1);
    uint8_t flags = read_u8(numbers);
    report->saturated = flags & REPORT_SATURATED;
    report->lossy = flags & REPORT_LOSSY;
}

static void write_report(struct writer *numbers, const struct rate_report *report)
{
    write_number(numbers, (uint32_t)MIN(report->rate / BYTES_PER_KBIT, (double)UINT32_MAX), 4);
    write_number(numbers, ((unsigned)(2 * LOSS_SCALE * report->loss) + 1) / 2, 2); /* rounded */
    write_number(numbers,
                 (report->saturated ? REPORT_SATURATED : 0U) | (report->lossy ? REPORT_LOSSY : 0U),
                 1);
}

/* For probes and their answers. */
static void read_probe(struct reader *numbers, struct bytes data, struct capacity_probe *probe)
{
    probe->serial = read_u16(numbers);
    probe->wanted = read_u16(numbers);
    probe->arrival = read_u32(numbers);
    probe->padding = data.size;
}

static struct bytes write_probe(struct writer *numbers, const struct capacity_probe *probe)
{
    static const uint8_t zeros[CAPACITY_PROBE_PADDING];
    write_number(numbers, probe->serial, 2);
    write_number(numbers, probe->wanted, 2);
    write_number(numbers, probe->arrival, 4);
    return (struct bytes){zeros, MIN(probe->padding, sizeof zeros)};
}

/* For a list and its ack, which names no paths. */
static void read_bond(struct reader *numbers, struct bytes data, struct bond_list *bond)
{
    bond->serial = read_u16(numbers);
    uint8_t mode = read_u8(numbers);
    numbers->failed |= mode != MULTIPATH_BOND && mode != MULTIPATH_REDUNDANT;
    bond->mode = mode == MULTIPATH_REDUNDANT ? MULTIPATH_REDUNDANT : MULTIPATH_BOND;
    struct reader ids = reader_of(data);
    for (bond->count = 0; bond->count < PATHS_MAX && ids.left >= 2; bond->count++)
        bond->ids[bond->count] = read_u16(&ids);
}

static struct bytes write_bond(struct writer *numbers, struct writer *ids,
                               const struct bond_list *bond)
{
    write_number(numbers, bond->serial, 2);
    write_number(numbers, bond->mode, 1);
    for (size_t i = 0; i < bond->count; i++)
        write_number(ids, bond->ids[i], 2);
    return writer_bytes(ids);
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
        read_chunk(&numbers, data, message);
        break;
    case MESSAGE_FRAGMENT:
        read_fragment(&numbers, data, &message->fragment);
        break;
    case MESSAGE_REPLACED:
    case MESSAGE_LEAVE:
        message->chunk = (struct chunk){.data = {content.data, 0}};
        break;
    case MESSAGE_ACK:
        read_ack(&numbers, data, &message->ack);
        break;
    case MESSAGE_RATE_REPORT:
        read_report(&numbers, &message->report);
        break;
    case MESSAGE_CAPACITY_PROBE:
    case MESSAGE_CAPACITY_ANSWER:
        read_probe(&numbers, data, &message->probe);
        break;
    case MESSAGE_BOND:
    case MESSAGE_BOND_ACK:
        read_bond(&numbers, data, &message->bond);
        break;
    case MESSAGE_SPACES:
    case MESSAGE_SPACES_ACK:
        message->highest_space = read_u8(&numbers);
        break;
    default:
        return false;
    }
    return !reader.failed && !numbers.failed;
}

void message_write(struct writer *writer, const struct message *message)
{
    uint8_t memory[MESSAGE_OVERHEAD_MAX];
    uint8_t list_memory[2 * ACK_RUNS_MAX];
    struct writer numbers = writer_of(memory, sizeof memory);
    struct writer list = writer_of(list_memory, sizeof list_memory);
    struct bytes data = {0};
    switch (message->type) {
    case MESSAGE_FRAGMENT:
        data = write_fragment(&numbers, &message->fragment);
        break;
    case MESSAGE_REPLACED:
    case MESSAGE_LEAVE:
        break;
    case MESSAGE_ACK:
        data = write_ack(&numbers, &list, &message->ack);
        break;
    case MESSAGE_RATE_REPORT:
        write_report(&numbers, &message->report);
        break;
    case MESSAGE_CAPACITY_PROBE:
    case MESSAGE_CAPACITY_ANSWER:
        data = write_probe(&numbers, &message->probe);
        break;
    case MESSAGE_BOND:
    case MESSAGE_BOND_ACK:
        data = write_bond(&numbers, &list, &message->bond);
        break;
    case MESSAGE_SPACES:
    case MESSAGE_SPACES_ACK:
        write_number(&numbers, message->highest_space, 1);
        break;
    default:
        data = write_chunk(&numbers, message);
    }
    assert(!numbers.failed && !list.failed);
    write_number(writer, message->type, 1);
    field_write(writer, TAG_NUMBERS, writer_bytes(&numbers));
    if (data.size > 0)
        field_write(writer, TAG_DATA, data);
}
