/* Reads and writes record headers. */
#include "dtlsvpn/dtls/record.h"

static bool header_is_valid(const struct record_header *header)
{
    if (header->epoch == 0)
        return (header->version == RECORD_VERSION || header->version == RECORD_VERSION_1_0) &&
               header->type >= CONTENT_CHANGE_CIPHER_SPEC && header->type <= CONTENT_HANDSHAKE;
    if (header->epoch > EPOCH_TRAFFIC || header->version != RECORD_VERSION)
        return false;
    if (header->type == CONTENT_CID)
        return header->cid.size > 0;
    return (header->type >= CONTENT_ALERT && header->type <= CONTENT_HEARTBEAT) ||
           header->type == CONTENT_ROUTABILITY;
}

bool record_read(struct span *datagram, size_t cid_size, struct record *record)
{
    struct reader reader = reader_of(span_bytes(*datagram));
    struct record_header *header = &record->header;
    header->type = read_u8(&reader);
    header->version = read_u16(&reader);
    header->epoch = read_u16(&reader);
    header->sequence = read_number(&reader, 6);
    header->cid = read_bytes(&reader, header->type == CONTENT_CID ? cid_size : 0);
    size_t body_size = read_vector(&reader, 2).size;
    if (reader.failed || body_size > RECORD_BODY_MAX || !header_is_valid(header))
        return false;

    size_t size = datagram->size - reader.left;
    record->whole = (struct span){datagram->data, size};
    record->body = (struct span){datagram->data + size - body_size, body_size};
    *datagram = (struct span){datagram->data + size, reader.left};
    return true;
}

void record_write_header(struct writer *writer, const struct record_header *header,
                         size_t body_size)
{
    write_number(writer, header->type, 1);
    write_number(writer, header->version, 2);
    write_number(writer, header->epoch, 2);
    write_number(writer, header->sequence, 6);
    write_bytes(writer, header->cid.data, header->cid.size);
    write_number(writer, body_size, 2);
}
