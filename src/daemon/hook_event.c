/* A hook event's writer and reader. The reader runs as root, on what an attacker may have written.
 */
#include "hook_event.h"

#include <ctype.h>

static void write_text(struct writer *writer, const char *text, size_t length_max)
{
    write_vector(writer, (struct bytes){(const uint8_t *)text, strnlen(text, length_max)}, 1);
}

/* A hook may well be a script that forgets its quotes. */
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

bool hook_event_read(struct bytes encoded, struct hook_event *hook_event)
{
    struct reader reader = reader_of(encoded);
    uint8_t hook = read_u8(&reader);
    uint8_t cause = read_u8(&reader);
    if (hook >= HOOK_COUNT || cause > CAUSE_CLIENT_CHOICE)
        return false;
    hook_event->hook = hook;
    hook_event->cause = cause;
    read_text(&reader, hook_event->peer, sizeof hook_event->peer);
    read_text(&reader, hook_event->reason, sizeof hook_event->reason);
    read_path(&reader, &hook_event->path);
    read_path(&reader, &hook_event->from);
    return reader_done(&reader);
}
