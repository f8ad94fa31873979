/* A rotation as a list of fields, whose tags follow those of the settings. */
#include "dtlsvpn/tunnel/rotation.h"

#include "dtlsvpn/tunnel/message.h"

enum { TAG_ID = 8, TAG_KEY = 9, TAG_ENDPOINT = 10, TAG_TCP_PORT = 11, TAG_RETIRED_KEY = 12 };
enum { STAGE_CURRENT, STAGE_NEXT, STAGES };
enum { KEY_SIZE = 2 + sizeof(struct pin), ENDPOINT_SIZE_MAX = 4 + HOST_NAME_LENGTH_MAX };

_Static_assert(FIELD_OVERHEAD + 4 +
                       STAGES * (LAYERS_MAX * (FIELD_OVERHEAD + KEY_SIZE) +
                                 ENDPOINTS_MAX * (FIELD_OVERHEAD + ENDPOINT_SIZE_MAX) +
                                 FIELD_OVERHEAD + 3) <=
                   ROTATION_ANNOUNCED_SIZE_MAX,
               "the largest rotation fits");

static struct rotation_stage *read_stage(struct reader *value, struct rotation *rotation)
{
    uint8_t stage = read_u8(value);
    value->failed |= stage >= STAGES;
    return stage == STAGE_NEXT ? &rotation->next : &rotation->current;
}

static void read_key(struct reader *value, struct rotation_stage *stage)
{
    uint8_t layer = read_u8(value);
    if (layer < LAYERS_MAX)
        read_copy(value, stage->keys[layer].bytes, sizeof(struct pin));
    else
        value->failed = true;
}

/* It goes into DNS queries, a proxy's CONNECT and the log. */
static bool is_host(const char *host)
{
    static const char in_names[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    struct ip_address ip;
    return ip_parse(host, &ip) || (host[strspn(host, in_names)] == '\0' && !strchr("-.", host[0]));
}

static void read_endpoint(struct reader *value, struct location *location)
{
    uint16_t port = read_u16(value);
    struct bytes host = read_vector(value, 1);
    value->failed |= location->count == ENDPOINTS_MAX || host.size > HOST_NAME_LENGTH_MAX;
    if (value->failed)
        return;
    struct host_port *endpoint = &location->endpoints[location->count++];
    endpoint->port = port;
    memcpy(endpoint->host, host.data, host.size);
    value->failed = port == 0 || strlen(endpoint->host) != host.size || !is_host(endpoint->host);
}

bool rotation_read(struct bytes fields, struct rotation *rotation, bool *present)
{
    *rotation = (struct rotation){0};
    *present = false;
    struct reader reader = reader_of(fields);
    size_t retired = 0;
    uint8_t tag;
    for (struct reader value; field_read(&reader, &tag, &value);) {
        *present |= tag == TAG_ID;
        if (tag == TAG_ID) {
            rotation->id = read_u32(&value);
        } else if (tag == TAG_KEY) {
            read_key(&value, read_stage(&value, rotation));
        } else if (tag == TAG_ENDPOINT) {
            read_endpoint(&value, &read_stage(&value, rotation)->location);
        } else if (tag == TAG_TCP_PORT) {
            struct location *location = &read_stage(&value, rotation)->location;
            location->tcp_port = read_u16(&value);
        } else if (tag == TAG_RETIRED_KEY && retired < RETIRED_KEYS_MAX) {
            read_copy(&value, rotation->retired[retired++].bytes, sizeof(struct pin));
        }
        if (value.failed)
            return false;
    }
    return !reader.failed;
}

/* Writes the field whose value has been collected, and empties that. */
static void end_field(struct writer *writer, uint8_t tag, struct writer *value)
{
    field_write(writer, tag, writer_bytes(value));
    explicit_bzero(value->start, value->size);
    value->size = 0;
}

static void write_stage(struct writer *writer, struct writer *value, uint8_t number,
                        const struct rotation_stage *stage)
{
    for (size_t layer = 0; layer < LAYERS_MAX; layer++) {
        if (!pin_is_set(&stage->keys[layer]))
            continue;
        write_number(value, number, 1);
        write_number(value, layer, 1);
        write_bytes(value, stage->keys[layer].bytes, sizeof(struct pin));
        end_field(writer, TAG_KEY, value);
    }
    const struct location *location = &stage->location;
    for (size_t i = 0; i < location->count; i++) {
        const char *host = location->endpoints[i].host;
        write_number(value, number, 1);
        write_number(value, location->endpoints[i].port, 2);
        write_vector(value, (struct bytes){(const uint8_t *)host, strlen(host)}, 1);
        end_field(writer, TAG_ENDPOINT, value);
    }
    if (location->tcp_port != 0) {
        write_number(value, number, 1);
        write_number(value, location->tcp_port, 2);
        end_field(writer, TAG_TCP_PORT, value);
    }
}

void rotation_write(struct writer *writer, const struct rotation *rotation)
{
    uint8_t memory[ENDPOINT_SIZE_MAX];
    struct writer value = writer_of(memory, sizeof memory);
    write_number(&value, rotation->id, 4);
    end_field(writer, TAG_ID, &value);
    write_stage(writer, &value, STAGE_CURRENT, &rotation->current);
    write_stage(writer, &value, STAGE_NEXT, &rotation->next);
    for (size_t i = 0; i < RETIRED_KEYS_MAX && pin_is_set(&rotation->retired[i]); i++)
        field_write(writer, TAG_RETIRED_KEY,
                    (struct bytes){rotation->retired[i].bytes, sizeof(struct pin)});
}

static bool stages_equal(const struct rotation_stage *a, const struct rotation_stage *b)
{
    return memcmp(a->keys, b->keys, sizeof a->keys) == 0 &&
           location_equal(&a->location, &b->location);
}

bool rotation_equal(const struct rotation *a, const struct rotation *b)
{
    return a->id == b->id && stages_equal(&a->current, &b->current) &&
           stages_equal(&a->next, &b->next) &&
           memcmp(a->retired, b->retired, sizeof a->retired) == 0;
}

bool rotation_has_keys(const struct rotation_stage *stage)
{
    bool any = false;
    for (size_t layer = 0; layer < LAYERS_MAX; layer++)
        any |= pin_is_set(&stage->keys[layer]);
    return any;
}

bool rotation_has_retired(const struct rotation *rotation, const struct pin *key)
{
    for (size_t i = 0; i < RETIRED_KEYS_MAX && pin_is_set(&rotation->retired[i]); i++)
        if (pin_equal(&rotation->retired[i], key))
            return true;
    return false;
}
