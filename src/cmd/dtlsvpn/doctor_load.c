/* Finds the ends that `dtlsvpn doctor` is to check, asks their daemons and reads their files. */
#include "control_client.h"
#include "doctor.h"

#include "dtlsvpn/config/contexts.h"
#include "dtlsvpn/config/file_check.h"
#include "dtlsvpn/seal/sealed_config.h"
#include "dtlsvpn/state/learned.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

enum { ANSWER_SECONDS = 10 };

static bool list_files(char *const *files, size_t count, struct control_list *ends,
                       struct error *error)
{
    control_list_free(ends);
    ends->items = calloc(count, sizeof *ends->items);
    if (!ends->items)
        return fail(error, "out of memory");
    for (; ends->count < count; ends->count++)
        snprintf(ends->items[ends->count].file.text, sizeof ends->items->file.text, "%s",
                 files[ends->count]);
    return true;
}

static bool list_installed(struct control_list *ends, struct error *error)
{
    glob_t files = {0};
    int result = glob(CONFIG_DEFAULT_DIRECTORY "/*.conf", 0, NULL, &files);
    bool hidden = access(CONFIG_DEFAULT_DIRECTORY, R_OK | X_OK) < 0 && errno == EACCES;
    bool done = result == 0 ? list_files(files.gl_pathv, files.gl_pathc, ends, error)
                            : fail(error, "no daemon is running, and %s; name a FILE",
                                   hidden ? "only root can look into " CONFIG_DEFAULT_DIRECTORY
                                          : CONFIG_DEFAULT_DIRECTORY " has no profile");
    globfree(&files);
    return done;
}

bool doctor_find_ends(const struct arguments *arguments, struct control_list *ends,
                      struct error *error)
{
    if (arguments->control)
        return control_find_all(arguments, CONTROL_HERE, ends, error);
    const char *name = arguments->operand;
    if (control_folder_list(name, CONTROL_HERE, ends, error) && ends->count > 0)
        return true;
    if (!name)
        return list_installed(ends, error);
    struct phrase file = phrase("%s", name);
    if (!strchr(name, '/') && !strstr(name, ".conf") && access(name, F_OK) < 0)
        file = phrase(CONFIG_DEFAULT_DIRECTORY "/%s.conf", name);
    return list_files((char *[]){file.text}, 1, ends, error);
}

static json_t *ask(const struct doctor *doctor, const char *request, struct error *error)
{
    struct control_reply reply;
    bool answered = control_ask(doctor->socket.text, request, ANSWER_SECONDS, &reply, error);
    json_t *answer = answered ? json_incref(reply.object) : NULL;
    control_reply_free(&reply);
    return answer;
}

void doctor_ask_daemon(struct doctor *doctor)
{
    struct error error;
    if (doctor->socket.text[0] == '\0')
        return;
    if (access(doctor->socket.text, W_OK) < 0 && errno == EACCES) {
        doctor_report_skip(&doctor->report, "daemon",
                           "only root and its control-group may ask it; try with sudo");
        return;
    }
    doctor->status = ask(doctor, "status", &error);
    if (doctor->status)
        doctor->invocation = ask(doctor, "invocation", &error);
    else
        finding_report_message("daemon", error.message, "start it, or name its FILE instead");
}

/* Goes where the daemon's paths start from, and takes its file. */
static void follow_invocation(struct doctor *doctor)
{
    const char *folder = doctor_text(doctor->invocation, "folder");
    const char *file = doctor_text(doctor->invocation, "file");
    bool relative = file[0] != '/';
    bool entered = chdir(folder) == 0;
    if (file[0] != '\0' && (entered || !relative))
        snprintf(doctor->file.text, sizeof doctor->file.text, "%s%s%s", relative ? folder : "",
                 relative ? "/" : "", file);
}

/* The only place where the configuration is read. It is the daemon's, with each --set. */
static struct config *load(const struct doctor *doctor, struct unlocker *unlocker,
                           struct error *error)
{
    const json_t *set = json_object_get(doctor->invocation, "set");
    size_t count = json_array_size(set);
    const char **overrides = calloc(count + 1, sizeof *overrides);
    if (!overrides) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        overrides[i] = json_string_value(json_array_get(set, i)) ?: "";
    file_check_begin(doctor->file.text, true);
    struct config *config =
        sealed_config_load(unlocker, doctor->file.text, overrides, count, error);
    file_check_end();
    free(overrides);
    if (!config || learned_load(config, error))
        return config;
    config_free(config);
    return NULL;
}

static void check_layers(const struct doctor *doctor)
{
    struct dtls_context *contexts[LAYERS_MAX];
    struct error error;
    if (!config_make_contexts(doctor->config, contexts, &error))
        finding_report_message("files", error.message, "correct that layer's settings");
    config_free_contexts(contexts);
}

static void explain_failure(struct doctor *doctor, const struct unlocker *unlocker,
                            const struct error *error)
{
    if (sealed_config_is_sealed(doctor->file.text) && !unlocker->has_key)
        doctor_report_skip(&doctor->report, "files", "the file is sealed: %s", error->message);
    else if (geteuid() != 0 && strstr(error->message, strerror(EACCES)))
        doctor_report_skip(&doctor->report, "files", "%s", error->message);
    else
        finding_report_message("files", error->message, "correct that; see dtlsvpn.conf(5)");
}

void doctor_load_config(struct doctor *doctor)
{
    const struct arguments *arguments = doctor->arguments;
    char absolute[PATH_MAX];
    const char *passphrase_file = arguments->passphrase_file;
    if (passphrase_file && passphrase_file[0] != '/' && realpath(passphrase_file, absolute))
        passphrase_file = absolute;
    follow_invocation(doctor);
    if (doctor->file.text[0] == '\0') {
        doctor_report_skip(&doctor->report, "files",
                           "the daemon has not said which file it runs; name that FILE instead");
        return;
    }
    struct unlocker unlocker = {passphrase_file, arguments->tcti,
                                .unattended = !isatty(STDIN_FILENO)};
    struct error error;
    doctor->config = load(doctor, &unlocker, &error);
    if (doctor->config)
        check_layers(doctor);
    else
        explain_failure(doctor, &unlocker, &error);
    unlocker_wipe(&unlocker);
}
