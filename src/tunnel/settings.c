/* Settings as a list of fields. */
#include "dtlsvpn/tunnel/settings.h"

#include "dtlsvpn/tunnel/message.h"
#include "dtlsvpn/tunnel/rotation.h"

enum {
    TAG_MTU = 1,
    TAG_ADDRESS = 2,
    TAG_SERVER_ADDRESS = 3,
    TAG_ROUTE = 4,
    TAG_SUBNET = 5,
    TAG_DNS = 6,
    TAG_CRL = 7, /* rotation.c has those between */
    TAG_RATE = 13,
};

enum { PREFIX_SIZE_MAX = 18, CRL_OFFER_SIZE = 9 };

_Static_assert((2 + 2 * NETWORKS_MAX + 2 * ROUTES_MAX + DNS_SERVERS_MAX) *
                           (FIELD_OVERHEAD + PREFIX_SIZE_MAX) +
                       LAYERS_MAX * CRLS_PER_LAYER_MAX * (FIELD_OVERHEAD + CRL_OFFER_SIZE) +
                       ROTATION_ANNOUNCED_SIZE_MAX <=
                   SETTINGS_SIZE_MAX,
               "the largest settings fit");

static void read_into(struct reader *value, struct prefix *list, size_t *count, size_t most)
{
    if (*count < most)
        list[(*count)++] = read_prefix(value);
    else
        value->failed = true;
}

static void read_crl_offer(struct reader *value, struct crl_offers *offers)
{
    if (offers->count == COUNT_OF(offers->items)) {
        value->failed = true;
        return;
    }
    struct crl_offer *offer = &offers->items[offers->count++];
    offer->layer = read_u8(value);
    offer->id = read_u32(value);
    offer->size = read_u32(value);
}

bool settings_read(struct bytes encoded, struct settings *settings)
{
    settings->mtu = 0;
    settings->rate = 0;
    settings->address_count = settings->server_address_count = settings->route_count = 0;
    settings->subnet_count = settings->dns_count = settings->crls.count = 0;
    struct reader reader = reader_of(encoded);
    uint8_t tag;
    for (struct reader value; field_read(&reader, &tag, &value);) {
        if (tag == TAG_MTU)
            settings->mtu = read_u16(&value);
        else if (tag == TAG_ADDRESS)
            read_into(&value, settings->addresses, &settings->address_count, NETWORKS_MAX);
        else if (tag == TAG_SERVER_ADDRESS)
            read_into(&value, settings->server_addresses, &settings->server_address_count,
                      NETWORKS_MAX);
        else if (tag == TAG_ROUTE)
            read_into(&value, settings->routes, &settings->route_count, ROUTES_MAX);
        else if (tag == TAG_SUBNET)
            read_into(&value, settings->subnets, &settings->subnet_count, ROUTES_MAX);
        else if (tag == TAG_DNS)
            read_into(&value, settings->dns, &settings->dns_count, DNS_SERVERS_MAX);
        else if (tag == TAG_CRL)
            read_crl_offer(&value, &settings->crls);
        else if (tag == TAG_RATE)
            settings->rate = read_number(&value, sizeof settings->rate);
        if (value.failed)
            return false;
    }
    return !reader.failed && settings->address_count > 0 && settings->mtu >= TUNNEL_MTU_MIN &&
           settings->mtu <= TUNNEL_MTU_MAX;
}

static void write_list(struct writer *writer, uint8_t tag, const struct prefix *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint8_t memory[PREFIX_SIZE_MAX];
        struct writer value = writer_of(memory, sizeof memory);
        write_prefix(&value, &list[i]);
        field_write(writer, tag, writer_bytes(&value));
    }
}

static void write_crl_offer(struct writer *writer, const struct crl_offer *offer)
{
    uint8_t memory[CRL_OFFER_SIZE];
    struct writer value = writer_of(memory, sizeof memory);
    write_number(&value, offer->layer, 1);
    write_number(&value, offer->id, 4);
    write_number(&value, offer->size, 4);
    field_write(writer, TAG_CRL, writer_bytes(&value));
}

static void write_scalar(struct writer *writer, uint8_t tag, uint64_t number, size_t width)
{
    uint8_t memory[sizeof number];
    struct writer value = writer_of(memory, sizeof memory);
    write_number(&value, number, width);
    field_write(writer, tag, writer_bytes(&value));
}

void settings_write(struct writer *writer, const struct settings *settings)
{
    write_scalar(writer, TAG_MTU, settings->mtu, sizeof settings->mtu);
    if (settings->rate > 0)
        write_scalar(writer, TAG_RATE, settings->rate, sizeof settings->rate);
    write_list(writer, TAG_ADDRESS, settings->addresses, settings->address_count);
    write_list(writer, TAG_SERVER_ADDRESS, settings->server_addresses,
               settings->server_address_count);
    write_list(writer, TAG_ROUTE, settings->routes, settings->route_count);
    write_list(writer, TAG_SUBNET, settings->subnets, settings->subnet_count);
    write_list(writer, TAG_DNS, settings->dns, settings->dns_count);
    for (size_t i = 0; i < settings->crls.count; i++)
        write_crl_offer(writer, &settings->crls.items[i]);
}
