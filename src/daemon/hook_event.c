/* Encodes and decodes hook events. The decoder runs as root, on untrusted bytes. */
#include "hook_event.h"

#include <ctype.h>

static void write_text(struct writer *writer, const char *text, size_t length_max)
{
    write_vector(writer, (struct bytes){(const uint8_t *)text, strnlen(text, length_max)}, 1);
}

/* Replaces shell metacharacters, since a hook may be a script that does not quote its variables. */
static void read_text(struct reader *reader, char *text, size_t capacity)
{
    struct bytes sent = read_vector(reader, 1);
    reader->failed |= sent.size >= capacity;
    size_t size = MIN(sent.size, capacity - 1);
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = sent.data[i];
        text[i] = (char)(byte != '\0' && (isalnum(byte) || strchr(" -.,:@", byte)) ? byte : '_');
    }
    text[size] = '\0';
}

static void write_endpoint(struct writer *writer, const struct endpoint *endpoint)
{
    write_number(writer, endpoint->ip.version != 0, 1);
    if (endpoint->ip.version == 0)
        return;
    write_ip(writer, &endpoint->ip);
    write_number(writer, endpoint->port, 2);
}

static struct endpoint read_endpoint(struct reader *reader)
{
    struct endpoint endpoint = {.port = 0};
    if (read_u8(reader) != 0) {
        endpoint.ip = read_ip(reader);
        endpoint.port = read_u16(reader);
    }
    return endpoint;
}

static void write_path(struct writer *writer, const struct path_view *path)
{
    static const struct path_view none;
    path = path ?: &none;
    write_text(writer, path->link, sizeof path->link - 1);
    write_endpoint(writer, &path->flow.local);
    write_endpoint(writer, &path->flow.remote);
}

static void read_path(struct reader *reader, struct hook_event_path *path)
{
    read_text(reader, path->link, sizeof path->link);
    path->local = read_endpoint(reader);
    path->remote = read_endpoint(reader);
}

bool hook_event_write(struct writer *writer, const struct event *event)
{
    enum hook hook = event->kind == EVENT_CONNECTED      ? HOOK_UP
                     : event->kind == EVENT_DISCONNECTED ? HOOK_DOWN
                     : event->kind == EVENT_HANDOVER     ? HOOK_HANDOVER
                                                         : HOOK_COUNT;
    if (hook == HOOK_COUNT || !event->peer)
        return false;
    write_number(writer, hook, 1);
    write_number(writer, event->cause, 1);
    write_text(writer, event->peer, PEER_NAME_MAX);
    write_text(writer, event->reason ?: "", HOOK_EVENT_REASON_MAX);
    write_path(writer, event->path);
    write_path(writer, event->from);
    return !writer->failed;
}

bool hook_event_read(struct bytes encoded, struct hook_event *decoded)
{
    struct reader reader = reader_of(encoded);
    uint8_t hook = read_u8(&reader);
    uint8_t cause = read_u8(&reader);
    if (hook >= HOOK_COUNT || cause > CAUSE_CLIENT_CHOICE)
        return false;
    decoded->hook = hook;
    decoded->cause = cause;
    read_text(&reader, decoded->peer, sizeof decoded->peer);
    read_text(&reader, decoded->reason, sizeof decoded->reason);
    read_path(&reader, &decoded->path);
    read_path(&reader, &decoded->from);
    return reader_done(&reader);
}
