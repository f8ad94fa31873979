/* The bodies of our hello extensions. libssl has a server answer only those that were offered. */
#include "dtlsvpn/dtls/extension.h"

enum { PEER_MAY_SEND = 1, PEER_MAY_NOT_SEND = 2 };
enum { PACKET_ID_SIZE = 3 };

void features_write_client(const struct features *features, struct writer *writer)
{
    write_number(writer, features->instance, sizeof features->instance);
    write_number(writer, features->first_ids.to_server, PACKET_ID_SIZE);
    write_number(writer, features->first_ids.to_client, PACKET_ID_SIZE);
}

void features_read_client(struct features *features, struct reader *reader)
{
    features->instance = read_number(reader, sizeof features->instance);
    features->first_ids.to_server = (uint32_t)read_number(reader, PACKET_ID_SIZE);
    features->first_ids.to_client = (uint32_t)read_number(reader, PACKET_ID_SIZE);
}

static uint8_t highest_version(const struct extensions *extensions, bool server)
{
    return server || !extensions->outermost || extensions->offers_key_exchange
               ? TUNNEL_VERSION
               : TUNNEL_VERSION_KEY_EXCHANGE - 1;
}

bool extension_write(const struct extensions *extensions, enum extension_type type, bool server,
                     struct writer *body)
{
    const struct features *features = &extensions->features;
    switch (type) {
    case EXTENSION_HEARTBEAT:
        write_number(body, PEER_MAY_SEND, 1);
        return extensions->outermost;
    case EXTENSION_CID:
        write_vector(body, cid_bytes(&extensions->own_cid), 1);
        return extensions->outermost;
    case EXTENSION_ROUTABILITY:
        return extensions->outermost && (!server || features->cid);
    case EXTENSION_TUNNEL:
        write_number(body, server ? features->tunnel_version : highest_version(extensions, false),
                     1);
        write_number(body, extensions->layer_count, 1);
        if (!server)
            features_write_client(extensions->offers_key_exchange
                                      ? &(struct features){.instance = extensions->clear_instance}
                                      : features,
                                  body);
        return true;
    }
    return false;
}

/* A client names the highest version that it knows, and the server the one to use. Later versions
 * may add fields at the end. */
static bool read_tunnel(struct extensions *extensions, bool server, struct reader *body)
{
    struct features *features = &extensions->features;
    uint8_t version = read_u8(body), highest = highest_version(extensions, server);
    features->layer_count = read_u8(body);
    if (server && version >= TUNNEL_VERSION_PATHS)
        features_read_client(features, body);
    else if (server)
        features->instance = read_number(body, sizeof features->instance);
    else if (extensions->offers_key_exchange && version < TUNNEL_VERSION_KEY_EXCHANGE)
        features->instance = extensions->clear_instance;
    features->tunnel_version = MIN(version, highest);
    return !body->failed && version > 0 && (server || version <= highest);
}

bool extension_read(struct extensions *extensions, enum extension_type type, bool server,
                    struct bytes body)
{
    struct features *features = &extensions->features;
    struct reader reader = reader_of(body);
    if (type == EXTENSION_TUNNEL)
        return read_tunnel(extensions, server, &reader);
    if (!extensions->outermost)
        return true;

    if (type == EXTENSION_HEARTBEAT) {
        uint8_t mode = read_u8(&reader);
        if (mode != PEER_MAY_SEND && mode != PEER_MAY_NOT_SEND)
            return false;
        features->heartbeat = true;
        features->peer_answers = mode == PEER_MAY_SEND;
    } else if (type == EXTENSION_CID) {
        features->cid = true;
        extensions->peer_cid.size = read_u8(&reader);
        read_copy(&reader, extensions->peer_cid.bytes, extensions->peer_cid.size);
    } else {
        features->routability = true;
    }
    return reader_done(&reader);
}
