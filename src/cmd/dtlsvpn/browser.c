/* xdg-open and $BROWSER are of no use here: they pass the address to a browser that runs already,
 * inside the tunnel. */
#include "browser.h"

#include "user_program.h"

#include "dtlsvpn/host/process/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

struct browser {
    const char *program;
    void (*exec)(const char *program, const char *profile, const char *url, struct error *error);
};

/* No proxy, no DNS over HTTPS, no welcome pages, and no checks of its own for a login page or for a
 * link, which would find only the relay. */
static const char firefox_preferences[] =
    "user_pref(\"network.proxy.type\", 0);\n"
    "user_pref(\"network.manage-offline-status\", false);\n"
    "user_pref(\"network.trr.mode\", 5);\n"
    "user_pref(\"dom.security.https_first\", false);\n"
    "user_pref(\"browser.aboutwelcome.enabled\", false);\n"
    "user_pref(\"browser.shell.checkDefaultBrowser\", false);\n"
    "user_pref(\"browser.startup.homepage_override.mstone\", \"ignore\");\n"
    "user_pref(\"datareporting.policy.dataSubmissionEnabled\", false);\n"
    "user_pref(\"network.captive-portal-service.enabled\", false);\n"
    "user_pref(\"network.connectivity-service.enabled\", false);\n";

static void exec_firefox(const char *program, const char *profile, const char *url,
                         struct error *error)
{
    char path[PATH_MAX + sizeof "/user.js"];
    snprintf(path, sizeof path, "%s/user.js", profile);
    FILE *out = fopen(path, "we");
    bool written = out && fputs(firefox_preferences, out) >= 0;
    if (!out || fclose(out) != 0 || !written)
        error_set(error, EXIT_FAILURE, "cannot write %s: %m", path);
    else
        user_program_exec((const char *[]){program, "--no-remote", "--profile", profile, url, NULL},
                          error);
}

static void exec_chromium(const char *program, const char *profile, const char *url,
                          struct error *error)
{
    char option[PATH_MAX + sizeof "--user-data-dir="];
    snprintf(option, sizeof option, "--user-data-dir=%s", profile);
    user_program_exec((const char *[]){program, option, "--no-first-run",
                                       "--no-default-browser-check", "--no-proxy-server",
                                       "--disable-background-networking", "--password-store=basic",
                                       url, NULL},
                      error);
}

static const struct browser browsers[] = {
    {"firefox", exec_firefox},        {"firefox-esr", exec_firefox},
    {"chromium", exec_chromium},      {"chromium-browser", exec_chromium},
    {"google-chrome", exec_chromium}, {"brave-browser", exec_chromium},
};

const struct browser *browser_find(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(browsers); i++)
        if (program_exists(browsers[i].program))
            return &browsers[i];
    error_set(error, EXIT_FAILURE,
              "found neither Firefox nor Chromium; name a browser: dtlsvpn portal -- COMMAND");
    return NULL;
}

void browser_exec(const struct browser *browser, const char *folder, const char *url,
                  struct error *error)
{
    char profile[PATH_MAX];
    snprintf(profile, sizeof profile, "%s/profile", folder);
    if (mkdir(profile, S_IRWXU) < 0)
        error_set(error, EXIT_FAILURE, "cannot make %s: %m", profile);
    else
        browser->exec(browser->program, profile, url, error);
}
