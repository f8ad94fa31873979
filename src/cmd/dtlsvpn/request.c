/* `dtlsvpn request` and `dtlsvpn accept`: a device makes its own keys, and then its profile. */
#include "certificates.h"
#include "command.h"
#include "files.h"
#include "keys.h"
#include "preset.h"
#include "profile_summary.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/enrolment.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/host/io/folder.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define PENDING_KEYS    "request.key"
#define DEFAULT_PROFILE "client.conf"

static const char keys_heading[] =
    "# Private keys from 'dtlsvpn request', which wait here for 'dtlsvpn accept'.\n";

static bool make_requests(struct config *config, const char *name, char *requests[LAYERS_MAX],
                          struct error *error)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        if (layer_has_psk(&config->layers[i]))
            continue;
        if (!config->layers[i].identity.key && !keys_make(&config->layers[i], i, error))
            return false;
        requests[i] = key_request_make(&config->layers[i].identity, name, error);
        if (!requests[i])
            return false;
    }
    return true;
}

static bool print_requests(const struct config *config, char *const requests[LAYERS_MAX],
                           struct error *error)
{
    signal(SIGPIPE, SIG_IGN); /* so that the keys of a request that was lost are removed */
    for (size_t i = 0; i < config->layer_count; i++) {
        if (requests[i] && config->layer_count > 1)
            printf(INI_LAYER_MARK "%zu\n", i + 1);
        fputs(requests[i] ? requests[i] : "", stdout);
    }
    return output_flush(error);
}

static void print_steps_after_request(const char *directory, const char *keys, const char *name,
                                      const struct config *config)
{
    struct pin pin;
    fputs("Made this device's keys, which stay in ", stderr);
    output_text(keys, stderr);
    if (config->layers[0].identity.tpm_key)
        fputs(";\nonly this TPM can use that of layer 1", stderr);
    if (pin_of_certificate(config->layers[0].identity.certificate, &pin))
        fprintf(stderr, ".\nThe request's fingerprint: %s", pin_text(&pin).text);
    fprintf(stderr,
            "\nNext:\n"
            "  1. Send the request, which is no secret, to the server's administrator, for:\n"
            "       dtlsvpn add %s --request FILE\n"
            "  2. With the answer, here:  dtlsvpn accept FILE",
            name);
    files_print_dir_option(directory);
    fputc('\n', stderr);
}

static bool request_keys(const char *directory, const char *name, struct tpm_signer *tpm,
                         struct config *config, struct error *error)
{
    struct path keys;
    if (!files_path(&keys, directory, PENDING_KEYS, error))
        return false;
    if (access(keys.text, F_OK) == 0)
        return fail(error,
                    "the keys of an earlier request are in %s; accept its answer, or remove that "
                    "file to start again",
                    keys.text);

    char *requests[LAYERS_MAX] = {0};
    struct content content = {.heading = keys_heading, .config = config};
    bool kept = (!tpm || keys_make_in_tpm(&config->layers[0], tpm, error)) &&
                folder_make(directory, FILES_FOLDER_MODE, error) &&
                make_requests(config, name, requests, error) &&
                files_create(keys.text, &content, error);
    bool done = kept && print_requests(config, requests, error);
    if (done)
        print_steps_after_request(directory, keys.text, name, config);
    else if (kept)
        unlink(keys.text);
    for (size_t i = 0; i < LAYERS_MAX; i++)
        OPENSSL_free(requests[i]);
    return done;
}

bool command_request(struct arguments *arguments, struct error *error)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    const char *name = arguments->operand ? arguments->operand : host;
    if (arguments->tcti && !arguments->tpm)
        return fail_usage(error, "--tcti needs --tpm");

    struct tpm_signer tpm = {.tcti = arguments->tcti};
    struct ini *ini = &arguments->settings;
    struct config *config = calloc(1, sizeof *config);
    if (!config)
        return fail(error, "out of memory");
    bool done =
        clients_check_name(name, error) &&
        preset_expand(ini, arguments->layers, arguments->suites, error) &&
        ini_apply_layers(ini, config, error) &&
        request_keys(arguments->directory, name, arguments->tpm ? &tpm : NULL, config, error);
    config_free(config);
    return done;
}

/* The keys are those of a request, unless there was none or --key says otherwise. */
static bool find_files(struct answer_files *files, const char *pending,
                       const struct arguments *arguments, struct error *error)
{
    size_t certificates, keys;
    if (!arguments_list(arguments, "cert", files->certificates, &certificates, error) ||
        !arguments_list(arguments, "key", files->keys, &keys, error))
        return false;
    if (keys > 0)
        return keys == certificates || fail_usage(error, "give one --key for each --cert");
    if (access(pending, F_OK) == 0 || errno != ENOENT)
        files->requested_keys = pending;
    return files->requested_keys || certificates > 0 ||
           fail_usage(error, "%s: %m; run 'dtlsvpn request' first, or give its --dir", pending);
}

/* The file may have been meant for a request's key that is elsewhere. */
static bool add_key_hint(const struct answer_files *files, const char *pending, struct error *error)
{
    struct error cause = *error;
    if (!files->requested_keys && !files->keys[0] && strstr(cause.message, "no PRIVATE KEY"))
        error_set(error, EXIT_USAGE,
                  "%s, and there is no %s; give --key, or the --dir of 'dtlsvpn request'",
                  cause.message, pending);
    return false;
}

static void print_steps_after_accept(const char *profile)
{
    fputs("Wrote ", stderr);
    output_text(profile, stderr);
    fputs(", with this device's keys.\nTo connect:  sudo dtlsvpnd ", stderr);
    output_shell_word(profile, stderr);
    fputc('\n', stderr);
}

static bool write_profile(const char *path, const struct ini *ini, const struct config *config,
                          struct error *error)
{
    struct content content = {
        .heading = FILES_PROFILE_HEADING, .kind = INI_PROFILE, .ini = ini, .config = config};
    if (strcmp(path, "-") == 0)
        return files_print(&content, error);
    if (!files_create(path, &content, error))
        return false;
    fputs("The profile:\n", stderr);
    profile_summary_print(config, ini, false, stderr);
    print_steps_after_accept(path);
    return true;
}

bool command_accept(struct arguments *arguments, struct error *error)
{
    struct path keys, usual;
    struct passphrase_source passphrases = certificates_passphrases(arguments);
    struct answer_files files = {.answer = arguments->operand, .passphrases = &passphrases};
    if (!files_path(&keys, arguments->directory, PENDING_KEYS, error) ||
        !files_path(&usual, arguments->directory, DEFAULT_PROFILE, error) ||
        !find_files(&files, keys.text, arguments, error))
        return false;

    struct ini ini = {0};
    struct config *config = calloc(1, sizeof *config);
    if (!config)
        return fail(error, "out of memory");
    bool done =
        (enrolment_read_answer(&files, &ini, config, error) ||
         add_key_hint(&files, keys.text, error)) &&
        (arguments->output || folder_make(arguments->directory, FILES_FOLDER_MODE, error)) &&
        write_profile(arguments->output ? arguments->output : usual.text, &ini, config, error) &&
        (!files.requested_keys || unlink(keys.text) == 0 ||
         fail(error, "cannot remove %s: %m", keys.text));
    passphrase_source_wipe(&passphrases);
    ini_free(&ini);
    config_free(config);
    return done;
}
