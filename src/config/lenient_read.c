/* Looks at each line by itself, since the usual parser stops at the first mistake. */
#include "dtlsvpn/config/lenient_read.h"

#include "text.h"
#include "value.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define BLANKS     " \t"
#define SEPARATORS BLANKS ",\"'"

struct findings {
    enum role role;
    enum kill_switch kill_switch;
    bool full_tunnel;
    struct exceptions exceptions;
};

/* NULL unless the line sets `key`. */
static const char *find_value(const char *line, const char *key)
{
    line += strspn(line, BLANKS);
    size_t key_size = strcspn(line, BLANKS "=:");
    if (key_size != strlen(key) || strncasecmp(line, key, key_size) != 0)
        return NULL;
    return line + key_size + strspn(line + key_size, BLANKS "=:\"'");
}

/* If the line sets `key`, parses its value into `field`. Returns false if that makes no sense. */
static bool take(const char *line, const char *key, value_parser *parse, void *field)
{
    const char *start = find_value(line, key);
    if (!start)
        return true;
    char word[16];
    snprintf(word, sizeof word, "%.*s", (int)strcspn(start, BLANKS "\"'#;"), start);
    struct error ignored;
    return parse(&(struct value){.text = word, .field = field}, &ignored);
}

/* Leaves out the items that make no sense. */
static void take_list(const char *line, const char *key, value_parser *parse, void *field)
{
    const char *item = find_value(line, key) ?: "";
    while (*item != '\0' && !strchr("#;", *item)) {
        size_t size = strcspn(item, SEPARATORS);
        char word[128];
        struct error ignored;
        snprintf(word, sizeof word, "%.*s", (int)MIN(size, sizeof word - 1), item);
        parse(&(struct value){.text = word, .field = field}, &ignored);
        item += size + strspn(item + size, SEPARATORS);
    }
}

static void take_line(struct findings *findings, const char *line)
{
    if (!take(line, "role", value_role, &findings->role))
        findings->role = ROLE_CLIENT;
    if (!take(line, "kill-switch", value_kill_switch, &findings->kill_switch))
        findings->kill_switch = KILL_SWITCH_ON;
    if (!take(line, "full-tunnel", value_switch, &findings->full_tunnel))
        findings->full_tunnel = true;
    if (!take(line, "local-lan", value_switch, &findings->exceptions.local_lan))
        findings->exceptions.local_lan = false;
    take_list(line, "bypass", value_bypass, &findings->exceptions);
    take_list(line, "inbound", value_inbound, &findings->exceptions);
}

/* An override replaces the file's list. */
static void forget_overridden(struct exceptions *exceptions, const char *override)
{
    if (find_value(override, "bypass"))
        exceptions->network_count = exceptions->link_count = 0;
    if (find_value(override, "inbound"))
        exceptions->inbound_count = 0;
}

struct lenient_settings lenient_read(const char *path, const char *const *overrides,
                                     size_t override_count)
{
    struct findings findings = {.role = ROLE_CLIENT, .kill_switch = KILL_SWITCH_AUTO};
    struct text text = {0};
    struct stat status;
    struct error ignored;
    bool has_text = stat(path, &status) == 0 &&
                    S_ISREG(status.st_mode) && /* a pipe is empty by now */
                    text_read_ascii(&text, path, &ignored);
    for (unsigned i = 0; i < text.line_count; i++)
        take_line(&findings, text.lines[i]);
    text_free(&text);
    for (size_t i = 0; i < override_count; i++)
        forget_overridden(&findings.exceptions, overrides[i]);
    for (size_t i = 0; i < override_count; i++)
        take_line(&findings, overrides[i]);
    if (!has_text || findings.role == ROLE_SERVER)
        return (struct lenient_settings){.kill_switch = KILL_SWITCH_OFF};
    return (struct lenient_settings){kill_switch_for(findings.kill_switch, findings.full_tunnel),
                                     findings.exceptions};
}
