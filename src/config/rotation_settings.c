/* Fills in what the `next-` settings leave as it is, and gives the whole an id. */
#include "rotation_settings.h"

#include "value.h"

#include "dtlsvpn/config/layers.h"

#include <openssl/evp.h>

bool value_next_endpoint(const struct value *value, struct error *error)
{
    struct location *location = value->field;
    if (location->count == ENDPOINTS_MAX)
        return fail_usage(error, "too many: the limit is %d", ENDPOINTS_MAX);
    return parse_endpoint(value->text, &location->endpoints[location->count++], error);
}

static void complete_next_location(struct location *next, const struct location *current)
{
    if (next->count == 0 && next->tcp_port == 0)
        return;
    uint16_t tcp_port = next->tcp_port ?: current->tcp_port;
    if (next->count == 0)
        *next = *current;
    next->tcp_port = tcp_port;
}

/* The current keys count too, so that servers with the same next endpoint have different ids. */
static bool compute_id(struct rotation *rotation)
{
    uint8_t encoded[ROTATION_SIZE_MAX], digest[EVP_MAX_MD_SIZE];
    struct writer writer = writer_of(encoded, sizeof encoded);
    rotation_write(&writer, rotation);
    bool done = EVP_Digest(encoded, writer.size, digest, NULL, EVP_sha256(), NULL);
    explicit_bzero(encoded, sizeof encoded);
    struct reader reader = reader_of((struct bytes){digest, sizeof digest});
    rotation->id = done ? read_u32(&reader) ?: 1 : 0;
    return done;
}

bool rotation_settings_complete(struct config *config, struct error *error)
{
    struct rotation *rotation = &config->rotation;
    struct location *current = &rotation->current.location;
    *current = (struct location){.count = config->endpoint_count, .tcp_port = config->tcp.port};
    memcpy(current->endpoints, config->endpoints, sizeof current->endpoints);
    if (config->role == ROLE_CLIENT)
        return true;

    bool done = true;
    for (size_t i = 0; done && i < config->layer_count; i++)
        done =
            layer_has_psk(&config->layers[i]) ||
            pin_of_certificate(config->layers[i].identity.certificate, &rotation->current.keys[i]);
    complete_next_location(&rotation->next.location, current);
    bool under_way = rotation_has_keys(&rotation->next) || rotation->next.location.count > 0;
    return (done && (!under_way || compute_id(rotation))) ||
           fail(error, "OpenSSL cannot compute a key's fingerprint");
}
