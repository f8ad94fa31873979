/* Sets the kill switch from a profile that may be broken or sealed.
 *
 * A sealed file cannot be read at boot. So a daemon under the systemd unit keeps a note in
 * $STATE_DIRECTORY, with the file's digest and its kill switch mode. */
#include "kill_switch.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/lenient_read.h"
#include "dtlsvpn/host/policy/host_plan.h"
#include "dtlsvpn/seal/secret.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct sealed_note {
    char path[PATH_MAX]; /* empty without a state directory */
    char digest[2 * SHA256_DIGEST_LENGTH + 1];
};

/* Returns whether the file is sealed. */
static bool find_note(const char *file, struct sealed_note *note)
{
    struct stat status;
    int fd =
        stat(file, &status) == 0 && S_ISREG(status.st_mode) ? open(file, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    struct span content;
    struct error ignored;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    bool sealed = secret_read(&content, fd, CONFIG_FILE_MAX + SEAL_OVERHEAD_MAX, file, &ignored) &&
                  seal_recognise(span_bytes(content)) &&
                  EVP_Digest(content.data, content.size, digest, NULL, EVP_sha256(), NULL);
    secret_free(&content);
    close(fd);
    *note = (struct sealed_note){0};
    for (size_t i = 0; sealed && i < sizeof digest; i++)
        snprintf(note->digest + 2 * i, 3, "%02x", digest[i]);
    const char *folders = getenv("STATE_DIRECTORY");
    if (folders)
        snprintf(note->path, sizeof note->path, "%.*s/%s.kill-switch", (int)strcspn(folders, ":"),
                 folders, leak_filter_profile_of(file).name);
    return sealed;
}

/* Fails if there is none, or if the file has changed since. */
static bool read_note(const struct sealed_note *note, enum kill_switch *mode)
{
    FILE *in = fopen(note->path, "re");
    if (!in)
        return false;
    char digest[sizeof note->digest], name[sizeof "auto"];
    bool valid = fscanf(in, "%64s %4s", digest, name) == 2 && strcmp(digest, note->digest) == 0;
    fclose(in);
    for (enum kill_switch each = KILL_SWITCH_OFF; valid && each <= KILL_SWITCH_ON; each++) {
        if (strcmp(name, kill_switch_name(each)) == 0) {
            *mode = each;
            return true;
        }
    }
    return false;
}

void kill_switch_remember(const struct invocation *invocation, const struct config *config)
{
    enum kill_switch mode = kill_switch_for(config->kill_switch, config->full_tunnel);
    enum kill_switch noted;
    struct sealed_note note;
    if (invocation->rootless || !getenv("STATE_DIRECTORY") || !find_note(invocation->file, &note) ||
        (read_note(&note, &noted) && noted == mode))
        return;
    /* A note that is cut short counts as missing, and then traffic is blocked at boot. */
    FILE *out = fopen(note.path, "we");
    bool written = out && fprintf(out, "%s %s\n", note.digest, kill_switch_name(mode)) > 0;
    if (!out || fclose(out) != 0 || !written)
        log_line("warning: cannot record the kill switch for the next boot in %s: %m", note.path);
}

/* Returns false for a sealed file without a note. */
static bool find_wanted(const struct invocation *invocation, struct lenient_settings *wanted)
{
    struct sealed_note note;
    *wanted = (struct lenient_settings){.kill_switch = KILL_SWITCH_OFF};
    if (find_note(invocation->file, &note))
        return read_note(&note, &wanted->kill_switch);
    *wanted = lenient_read(invocation->file, invocation->overrides, invocation->override_count);
    return true;
}

static bool plan_and_set(const struct invocation *invocation, const struct lenient_settings *wanted,
                         struct error *error)
{
    struct host_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail(error, "out of memory");
    struct host_policy policy = {.filtered = true,
                                 .exceptions = &wanted->exceptions,
                                 .accepted = socket_diag_list_accepted()};
    struct kill_switch_label label = {wanted->kill_switch,
                                      leak_filter_profile_of(invocation->file)};
    struct network_state state;
    bool done = network_state_read(&state, error) &&
                host_plan_make(&policy, &(struct settings){0}, &state, plan, error) &&
                leak_filter_set_kill_switch(NULL, &plan->filter, &label, error);
    network_state_free(&state);
    free(policy.accepted.items);
    free(plan);
    return done;
}

/* Never weakens a kill switch, and leaves the matter to any daemon that holds the leak filter. */
static bool set(const struct invocation *invocation, const struct lenient_settings *wanted,
                struct error *error)
{
    struct leak_filter_state state;
    if (!leak_filter_inspect(&state, error))
        return false;
    if (state.claimed)
        return true;
    if (state.kill_switch < wanted->kill_switch && !plan_and_set(invocation, wanted, error))
        return false;
    log_line("the kill switch blocks all traffic until a daemon runs %s; `dtlsvpn down` lifts it",
             invocation->file);
    return true;
}

static bool is_offline(void)
{
    struct network_state state;
    struct error ignored;
    bool offline = network_state_read(&state, &ignored);
    for (size_t i = 0; i < state.route_count; i++)
        offline &= state.routes[i].network.length > 0;
    network_state_free(&state);
    return offline;
}

bool kill_switch_set_early(const struct invocation *invocation, struct error *error)
{
    struct lenient_settings wanted;
    if (find_wanted(invocation, &wanted))
        return wanted.kill_switch != KILL_SWITCH_ON || set(invocation, &wanted, error);
    /* It may say `on`. But on a server, or once the host is online, a guess could cut its
     * administrator off. */
    if (strcmp(leak_filter_profile_of(invocation->file).name, "server") == 0 || !is_offline())
        return true;
    log_line("%s is sealed and has not run before, so it may want a kill switch", invocation->file);
    wanted.kill_switch = KILL_SWITCH_AUTO;
    return set(invocation, &wanted, error);
}

void kill_switch_set_after_failure(const struct invocation *invocation)
{
    struct lenient_settings wanted;
    struct error ignored; /* whoever lacks the privilege has been told so already */
    if (!invocation->rootless && find_wanted(invocation, &wanted) &&
        wanted.kill_switch != KILL_SWITCH_OFF)
        set(invocation, &wanted, &ignored);
}

void kill_switch_lift_unwanted(const struct invocation *invocation, const struct config *config)
{
    struct leak_filter_state state;
    struct error error;
    if (kill_switch_for(config->kill_switch, config->full_tunnel) != KILL_SWITCH_OFF ||
        !leak_filter_inspect(&state, &error) || state.claimed ||
        state.kill_switch != KILL_SWITCH_AUTO ||
        strcmp(state.profile.name, leak_filter_profile_of(invocation->file).name) != 0)
        return;
    if (leak_filter_lift_kill_switch(&error))
        log_line("the kill switch is lifted, since %s wants none", invocation->file);
    else
        error_report(&error);
}
