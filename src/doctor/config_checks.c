/* Looks at the hooks, the clock and the clients' files. */
#include "dtlsvpn/doctor/config_checks.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/file_check.h"
#include "dtlsvpn/config/privileged_settings.h"

#include <errno.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/timex.h>

enum { DAY_SECONDS = 24 * 60 * 60, EXPIRY_NOTICE_SECONDS = 7 * DAY_SECONDS };

static void check_hook(const char *key, const char *path)
{
    struct stat status;
    struct phrase advice = phrase("correct '%s', or remove that line", key);
    struct phrase command = phrase("chmod u+x %s", phrase_quoted(path).text);
    int cause = stat(path, &status) < 0 ? errno : 0;
    if (cause == EACCES) /* the daemon's user may see more */
        return;
    if (cause != 0 || !S_ISREG(status.st_mode))
        finding_report("files", (struct remedy){.advice = advice.text},
                       "the hook %s cannot be run: %s", path,
                       cause != 0 ? strerror(cause) : "it is not a regular file");
    else if (!(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        finding_report("files", (struct remedy){.command = command.text},
                       "the hook %s is not executable", path);
    file_check_writers(path);
}

void config_check_hooks(const struct config *config)
{
    for (size_t i = 0; i < HOOK_COUNT; i++)
        if (config->hooks[i])
            check_hook(hook_setting_keys[i], config->hooks[i]);
}

struct calendar calendar_read(void)
{
    struct timex query = {.modes = 0};
    /* A sandbox that forbids the question gives no reason for doubt. */
    return (struct calendar){time(NULL), adjtimex(&query) != TIME_ERROR};
}

static struct phrase utc_text(time_t time)
{
    struct phrase out = {""};
    struct tm date;
    if (gmtime_r(&time, &date))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M UTC", &date);
    return out;
}

/* NULL if the certificates give no reason to doubt the calendar. Pinned keys have no dates. */
static const char *doubt_of_certificates(const struct config *config, struct calendar calendar)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        const X509 *own = config->layers[i].identity.certificate;
        if (!own || !config->layers[i].authorities)
            continue;
        if (ASN1_TIME_cmp_time_t(X509_get0_notBefore(own), calendar.now) > 0)
            return "which is before this end's certificate becomes valid";
        if (!calendar.synchronised &&
            ASN1_TIME_cmp_time_t(X509_get0_notAfter(own), calendar.now) == -1)
            return "which is after this end's certificate has expired, and nothing keeps it right";
    }
    return NULL;
}

void config_check_clock(const struct config *config, const char *file, struct calendar calendar)
{
    static const struct remedy remedy = {"set the clock with date(1) if it is wrong",
                                         "timedatectl set-ntp true"};
    const char *doubt = doubt_of_certificates(config, calendar);
    struct stat status;
    /* A day's grace, since a file system may have no time zones. */
    if (doubt)
        finding_report("clock", remedy, "this host's clock says %s, %s",
                       utc_text(calendar.now).text, doubt);
    else if (!calendar.synchronised && stat(file, &status) == 0 &&
             status.st_mtime - DAY_SECONDS > calendar.now)
        finding_report("clock", remedy, "this host's clock says %s, but %s was written on %s",
                       utc_text(calendar.now).text, file, utc_text(status.st_mtime).text);
}

static struct phrase path_of(const struct config *config, const struct config_client *client)
{
    char *path = clients_path(config, client->name);
    struct phrase out = phrase("%s", path ?: client->name);
    free(path);
    return out;
}

void config_check_unrestricted(const struct config *config)
{
    for (size_t i = 0; i < config->client_count; i++) {
        const struct config_client *client = &config->clients[i];
        if (client->access.allow.restricted || client->access.says_any)
            continue;
        struct phrase command = phrase("printf '\\nallow = routes\\n' >>%s",
                                       phrase_quoted(path_of(config, client).text).text);
        finding_report("access",
                       (struct remedy){"write 'allow = routes, internet' there for a full tunnel, "
                                       "or 'allow = any' if that is meant",
                                       command.text},
                       "the client %s may reach anything, since its file has no 'allow'",
                       client->name);
    }
}

void config_check_client_expiry(const struct config *config, time_t now)
{
    for (size_t i = 0; i < config->client_count; i++) {
        const struct config_client *client = &config->clients[i];
        int64_t expires = client->access.expires;
        if (expires == 0 || expires - EXPIRY_NOTICE_SECONDS > now)
            continue;
        struct phrase advice = phrase("set a later 'expires' in %s, or remove it with `dtlsvpn "
                                      "revoke %s` once it is not needed",
                                      path_of(config, client).text, client->name);
        finding_report("expiry", (struct remedy){.advice = advice.text}, "the client %s %s on %s",
                       client->name,
                       access_has_expired(&client->access, now) ? "has expired" : "expires",
                       utc_text((time_t)expires).text);
    }
}
