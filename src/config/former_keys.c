/* Reads and composes the lines "DATE revoked|replaced [KEY] [ADDRESS]...". */
#include "dtlsvpn/config/former_keys.h"

#include "text.h"
#include "value.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/parse.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>

#define SUFFIX ".revoked"

/* All that one file says. */
struct name_history {
    struct config_former_key keys[FORMER_KEYS_PER_NAME_MAX];
    size_t count;
};

char *former_keys_path(const struct config *config, const char *name)
{
    char *path;
    return asprintf(&path, "%s/%s" SUFFIX, config->clients_directory, name) < 0 ? NULL : path;
}

static bool parse_line(char *line, struct config_former_key *former, struct error *error)
{
    char *rest;
    struct value date = {.text = strtok_r(line, " \t", &rest), .field = &former->until};
    if (!value_date(&date, error))
        return false;
    for (const char *word; (word = strtok_r(NULL, " \t", &rest));) {
        struct ip_address ip;
        if (former->address_count < NETWORKS_MAX && ip_parse(word, &ip))
            former->addresses[former->address_count++] = ip;
        else if (pin_parse(word, &former->pin))
            former->has_pin = true;
        else if (strcmp(word, "replaced") == 0)
            former->replaced = true;
        else if (strcmp(word, "revoked") != 0)
            return fail_usage(error, "'%.40s' is neither a key's fingerprint nor an address", word);
    }
    return true;
}

/* After a failure, `history` has the lines before the bad one. */
static bool read_history(const struct config *config, const char *name,
                         struct name_history *history, struct error *error)
{
    history->count = 0;
    char *path = former_keys_path(config, name);
    if (!path)
        return fail(error, "out of memory");
    struct text text = {0};
    bool done = clients_file_is_absent(path) || text_read(&text, path, error);
    for (unsigned i = 0; done && i < text.line_count && history->count < COUNT_OF(history->keys);
         i++) {
        if (text.lines[i][0] == '\0' || text.lines[i][0] == '#')
            continue;
        struct config_former_key *former = &history->keys[history->count];
        *former = (struct config_former_key){0};
        snprintf(former->name, sizeof former->name, "%.*s", PEER_NAME_MAX, name);
        done = parse_line(text.lines[i], former, error);
        if (done)
            history->count++;
        else
            error_prefix(error, "%s:%u", path, i + 1);
    }
    text_free(&text);
    free(path);
    return done;
}

static void load_file(struct config *config, char *name, size_t *capacity)
{
    name[strlen(name) - strlen(SUFFIX)] = '\0';
    struct name_history history = {.count = 0};
    struct error error;
    if (clients_check_name(name, &error) && !read_history(config, name, &history, &error))
        log_line("warning: ignoring the rest of %s", error.message);
    size_t needed = config->former_key_count + history.count;
    if (history.count == 0 || needed > CLIENTS_MAX)
        return;
    if (needed > *capacity) {
        void *grown = reallocarray(config->former_keys, 2 * needed, sizeof *config->former_keys);
        if (!grown)
            return;
        config->former_keys = grown;
        *capacity = 2 * needed;
    }
    while (history.count > 0)
        config->former_keys[config->former_key_count++] = history.keys[--history.count];
}

static int is_history_file(const struct dirent *file)
{
    return fnmatch("*" SUFFIX, file->d_name, 0) == 0;
}

void former_keys_load(struct config *config)
{
    size_t capacity = config->former_key_count;
    config->former_key_count = 0;
    struct dirent **files = NULL;
    int count = scandir(config->clients_directory, &files, is_history_file, alphasort);
    for (int i = 0; i < count; i++) {
        load_file(config, files[i]->d_name, &capacity);
        free(files[i]);
    }
    free(files);
}

bool former_keys_newest(const struct config *config, const char *name, int64_t *until,
                        struct error *error)
{
    struct name_history history;
    bool done = read_history(config, name, &history, error);
    *until = 0;
    for (size_t i = 0; i < history.count; i++)
        *until = MAX(*until, history.keys[i].until);
    return done;
}

struct config_former_key former_key_of(const struct config_client *client, int64_t until)
{
    struct config_former_key former = {.until = until, .pin = client->credentials.pins[0]};
    former.has_pin = !pin_equal(&former.pin, &(struct pin){{0}});
    memcpy(former.name, client->name, sizeof former.name);
    for (size_t i = 0; i < client->addresses.count && i < NETWORKS_MAX; i++)
        former.addresses[former.address_count++] = client->addresses.items[i].ip;
    return former;
}

static void write_line(const struct config_former_key *former, FILE *out)
{
    fprintf(out, "%s %s", date_text(former->until).text, former->replaced ? "replaced" : "revoked");
    if (former->has_pin)
        fprintf(out, " %s", pin_text(&former->pin).text);
    for (size_t i = 0; i < former->address_count; i++)
        fprintf(out, " %s", ip_text(&former->addresses[i]).text);
    fputc('\n', out);
}

char *former_keys_compose(const struct config *config, const struct config_former_key *newest)
{
    struct name_history history;
    struct error ignored; /* a damaged file must not stand in the way of a revocation */
    (void)read_history(config, newest->name, &history, &ignored);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    write_line(newest, out);
    for (size_t i = 0; i < history.count && i + 1 < FORMER_KEYS_PER_NAME_MAX; i++)
        write_line(&history.keys[i], out);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}
