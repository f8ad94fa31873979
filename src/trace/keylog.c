/* Reads lines of a label, a random and a secret, and passes over those with other labels. */
#include "keylog.h"

#include "index.h"
#include "limits.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/context.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <sys/stat.h>
#include <utlist.h>

enum { LINE_SIZE_MAX = 256 };

struct secret {
    enum secret_kind kind;
    struct key_source source;
    struct index_entry entry;
    struct secret *prev, *next;
};

struct keylog {
    FILE *file;
    char line[LINE_SIZE_MAX]; /* so far: its writer may be in the middle of it */
    size_t line_size;
    struct index_entry *by_random[SECRET_KINDS];
    struct secret *secrets; /* oldest first */
    size_t added;
};

static void forget_oldest(struct keylog *keylog)
{
    struct secret *oldest = keylog->secrets;
    index_remove(&keylog->by_random[oldest->kind], &oldest->entry);
    DL_DELETE(keylog->secrets, oldest);
    OPENSSL_clear_free(oldest, sizeof *oldest);
}

static void add(struct keylog *keylog, enum secret_kind kind, const struct key_source *source)
{
    struct secret *secret = OPENSSL_zalloc(sizeof *secret);
    if (!secret)
        return;
    if (keylog->added == SECRETS_MAX)
        log_line("warning: the key log has more than %d secrets; only the latest are kept",
                 SECRETS_MAX);
    if (keylog->added++ >= SECRETS_MAX)
        forget_oldest(keylog);
    secret->kind = kind;
    secret->source = *source;
    DL_APPEND(keylog->secrets, secret);
    index_put(&keylog->by_random[kind], &secret->entry, secret, secret->source.client_random,
              sizeof source->client_random);
}

static bool read_hex(char **line, uint8_t *out, size_t size)
{
    const char *word = strsep(line, " \r");
    size_t found;
    return word && strlen(word) == 2 * size &&
           OPENSSL_hexstr2buf_ex(out, size, &found, word, '\0') == 1;
}

/* Whether the line so far is a whole entry. */
static bool take_line(struct keylog *keylog)
{
    char copy[LINE_SIZE_MAX] = "";
    memcpy(copy, keylog->line, keylog->line_size);
    char *rest = copy;
    struct key_source source = {0};
    const char *label = strsep(&rest, " ");
    bool is_traffic = strcmp(label, KEYLOG_TRAFFIC_LABEL) == 0;
    bool whole = (is_traffic || strcmp(label, KEYLOG_HANDSHAKE_LABEL) == 0) &&
                 read_hex(&rest, source.client_random, sizeof source.client_random) &&
                 read_hex(&rest, source.master_secret, sizeof source.master_secret);
    if (whole)
        add(keylog, is_traffic ? SECRET_TRAFFIC : SECRET_HANDSHAKE, &source);
    OPENSSL_cleanse(&source, sizeof source);
    OPENSSL_cleanse(copy, sizeof copy);
    return whole;
}

static void read_new_lines(struct keylog *keylog)
{
    struct stat status;
    if (fstat(fileno(keylog->file), &status) == 0 && status.st_size < ftello(keylog->file)) {
        rewind(keylog->file); /* someone has emptied it */
        keylog->line_size = 0;
    }
    clearerr(keylog->file);
    for (int byte; (byte = getc(keylog->file)) != EOF;) {
        if (byte == '\n') {
            take_line(keylog);
            keylog->line_size = 0;
        } else if (keylog->line_size < LINE_SIZE_MAX - 1) {
            keylog->line[keylog->line_size++] = (char)byte;
        }
    }
    if (take_line(keylog)) /* a last line may lack its end */
        keylog->line_size = 0;
}

struct keylog *keylog_open(const char *path, struct error *error)
{
    struct keylog *keylog = OPENSSL_zalloc(sizeof *keylog);
    struct stat status;
    if (!keylog || !(keylog->file = fopen(path, "re")) ||
        fstat(fileno(keylog->file), &status) < 0) {
        error_set(error, EXIT_USAGE,
                  "cannot read the key log %s: %m; `dtlsvpnd --keylog FILE` writes one", path);
    } else if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) {
        error_set(error, EXIT_USAGE, "the key log %s is not a file", path);
    } else {
        read_new_lines(keylog);
        return keylog;
    }
    keylog_close(keylog);
    return NULL;
}

void keylog_close(struct keylog *keylog)
{
    if (!keylog)
        return;
    while (keylog->secrets)
        forget_oldest(keylog);
    if (keylog->file)
        fclose(keylog->file);
    OPENSSL_clear_free(keylog, sizeof *keylog);
}

static bool find(struct keylog *keylog, enum secret_kind kind, struct key_source *source)
{
    if (!index_get(keylog->by_random[kind], source->client_random, sizeof source->client_random))
        read_new_lines(keylog);
    const struct secret *secret =
        index_get(keylog->by_random[kind], source->client_random, sizeof source->client_random);
    if (secret)
        memcpy(source->master_secret, secret->source.master_secret, sizeof source->master_secret);
    return secret != NULL;
}

bool keylog_find(struct keylog *keylog, struct key_source *source)
{
    return find(keylog, SECRET_TRAFFIC, source);
}

bool keylog_find_handshake(struct keylog *keylog, struct key_source *source)
{
    return find(keylog, SECRET_HANDSHAKE, source);
}
