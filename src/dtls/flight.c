/* Keeps a flight, and packs it into datagrams: RFC 6347, 4.2.4. */
#include "dtlsvpn/dtls/flight.h"

#include "dtlsvpn/dtls/session.h"

#include <stdlib.h>

void flight_clear(struct flight *flight)
{
    free(flight->records.data);
    *flight = (struct flight){.next_clear_sequence = flight->next_clear_sequence};
}

bool flight_add(struct flight *flight, const struct record_header *header, struct bytes content)
{
    size_t size = RECORD_HEADER_SIZE + content.size;
    uint8_t *grown = size <= FLIGHT_DATAGRAM_NARROW
                         ? realloc(flight->records.data, flight->records.size + size)
                         : NULL;
    if (!grown)
        return false;
    struct writer writer = writer_of(grown + flight->records.size, size);
    record_write_header(&writer, header, content.size);
    write_bytes(&writer, content.data, content.size);

    /* A server's numbers begin at the ClientHello's, which libssl has seen to. */
    if (header->epoch == 0 && flight->records.size == 0)
        flight_skip_to(flight, header->sequence);
    flight->records = (struct span){grown, flight->records.size + size};
    return true;
}

static size_t size_on_wire(const struct record *record, const struct session *session)
{
    if (record->header.epoch == 0)
        return record->whole.size;
    return record->body.size + record_key_overhead(&session->sending);
}

static void write_record(struct flight *flight, struct session *session, struct record *record,
                         struct writer *datagram)
{
    if (record->header.epoch == 0) {
        record->header.sequence = flight->next_clear_sequence++;
        record_write_header(datagram, &record->header, record->body.size);
        write_bytes(datagram, record->body.data, record->body.size);
        return;
    }
    size_t start = datagram->size;
    uint8_t *room = write_room(datagram, size_on_wire(record, session));
    if (!room)
        return;
    struct record_key *key = session_handshake_key(session);
    memcpy(room + record_key_headroom(key), record->body.data, record->body.size);
    size_t size = record_key_encrypt(key, record->header.type, session->next_sequence++, room,
                                     record->body.size);
    datagram->size = start + size;
    datagram->failed = size == 0;
}

void flight_send(struct flight *flight, struct session *session, const struct flight_sink *sink)
{
    size_t limit = flight->sends++ == 0 ? FLIGHT_DATAGRAM_WIDE : FLIGHT_DATAGRAM_NARROW;
    limit -= MIN(limit, sink->overhead);
    uint8_t memory[FLIGHT_DATAGRAM_WIDE];
    struct writer datagram = writer_of(memory, sizeof memory);
    struct span rest = flight->records;
    struct record record;
    while (!datagram.failed && record_read(&rest, 0, &record)) {
        if (datagram.size > 0 && datagram.size + size_on_wire(&record, session) > limit) {
            sink->send(sink->context, writer_bytes(&datagram));
            datagram.size = 0;
        }
        write_record(flight, session, &record, &datagram);
    }
    if (!datagram.failed && datagram.size > 0)
        sink->send(sink->context, writer_bytes(&datagram));
}
