/* `dtlsvpn import`: installs a received profile, with copies of the files that it names. */
#include "command.h"
#include "files.h"
#include "profile_summary.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/privileged_settings.h"
#include "dtlsvpn/host/io/atomic_write.h"
#include "dtlsvpn/host/io/folder.h"
#include "dtlsvpn/seal/seal.h"
#include "dtlsvpn/seal/secret.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { HOOK_MODE = 0700, COPY_SIZE_MAX = 16 << 20 };

struct import {
    const struct arguments *arguments;
    const char *source;
    char name[NAME_MAX + 1];
    struct path destination;

    struct span file; /* as it came */
    bool is_sealed;
    struct seal_plan locks;
    struct config *config;
    struct ini ini;
    bool changed; /* `ini` differs from the file */

    struct path copies[HOOK_COUNT + LAYERS_MAX]; /* of files that it names */
    size_t copy_count;
};

static bool is_piped(const struct arguments *arguments)
{
    return strcmp(arguments->operand, "-") == 0;
}

/* By default the file's, without the .conf and what an editor has put after that. */
static bool choose_name(struct import *import, struct error *error)
{
    const struct arguments *arguments = import->arguments;
    const char *slash = strrchr(arguments->operand, '/');
    const char *name = arguments->second_operand ?: slash ? slash + 1 : arguments->operand;
    const char *suffix = strcasestr(name, ".conf");
    snprintf(import->name, sizeof import->name, "%.*s",
             (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name);
    if (!clients_check_name(import->name, error) || strcmp(import->name, "server") == 0)
        return fail_usage(error,
                          "'%.100s' cannot be a profile's name; give a NAME other than 'server', "
                          "of letters, digits and . _ - @",
                          import->name);

    char file[sizeof import->name + sizeof ".conf"];
    snprintf(file, sizeof file, "%s.conf", import->name);
    if (!files_path(&import->destination, arguments->directory, file, error))
        return false;
    /* Here only to spare the user a passphrase that is typed in vain. */
    return access(import->destination.text, F_OK) < 0 ||
           fail(error, "%s exists, and is never overwritten; move it away, or give another NAME",
                import->destination.text);
}

static bool read_file(struct span *content, const char *path, size_t most, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_usage(error, "%s: %m%s", path, errno == EACCES ? "; try with sudo" : "");
    bool done = secret_read(content, fd, most, path, error);
    close(fd);
    return done;
}

static bool parse(struct import *import, struct bytes text, struct error *error)
{
    import->config = config_parse(import->source, text, NULL, 0, error);
    if (!import->config)
        return false;
    if (import->config->role != ROLE_CLIENT)
        return fail_usage(error, "%s is a server's file, not a client's profile", import->source);
    return config_complete(import->config, error) &&
           ini_parse_for_import(&import->ini, import->source, text, import->config,
                                &import->changed, error);
}

static bool parse_sealed(struct import *import, struct error *error)
{
    const struct arguments *arguments = import->arguments;
    struct unlocker unlocker = {.passphrase_file = arguments->passphrase_file,
                                .tcti = arguments->tcti};
    import->locks =
        (struct seal_plan){.passphrase_file = arguments->passphrase_file, .tcti = arguments->tcti};
    struct span text = {0};
    bool opened = seal_read_plan(span_bytes(import->file), &import->locks, error) &&
                  unseal_content(&unlocker, import->source, span_bytes(import->file), &text, error);
    if (!opened)
        error_prefix(error, "%s", import->source);
    bool done = opened && parse(import, span_bytes(text), error);
    secret_free(&text);
    unlocker_wipe(&unlocker);
    return done;
}

/* It is read once, so what is installed is what was shown. */
static bool load(struct import *import, struct error *error)
{
    size_t most = CONFIG_FILE_MAX + SEAL_OVERHEAD_MAX;
    if (!(is_piped(import->arguments)
              ? secret_read(&import->file, STDIN_FILENO, most, import->source, error)
              : read_file(&import->file, import->source, most, error)))
        return false;
    import->is_sealed = seal_recognise(span_bytes(import->file));
    return import->is_sealed ? parse_sealed(import, error)
                             : parse(import, span_bytes(import->file), error);
}

static bool write_program(int fd, const void *content)
{
    return write_all_bytes(fd, content) && fchmod(fd, HOOK_MODE) == 0;
}

/* Puts the file that `key` names beside the profile, as NAME.KEY. Root must not depend on what
 * stays in a user's folder, which the unit hides anyway. */
static bool copy_beside(struct import *import, const char *key, const char *source,
                        content_writer *writer, struct error *error)
{
    assert(import->copy_count < COUNT_OF(import->copies));
    const struct entry *entry = ini_find(&import->ini, key, NULL);
    if (!entry || entry->value[0] == '/')
        return true;
    struct stat status;
    if (stat(source, &status) == 0 && !S_ISREG(status.st_mode))
        return fail_usage(error, "%s: %s is no regular file", key, source);

    char name[sizeof import->name + sizeof(struct ini_key)];
    snprintf(name, sizeof name, "%s.%s", import->name, key);
    struct path *copy = &import->copies[import->copy_count];
    struct span content = {0};
    bool done =
        files_path(copy, import->arguments->directory, name, error) &&
        read_file(&content, source, COPY_SIZE_MAX, error) &&
        atomic_write(copy->text, writer, &(struct bytes){content.data, content.size}, NULL, error);
    secret_free(&content);
    if (!done)
        return false;
    import->copy_count++;
    import->changed = true;
    ini_remove(&import->ini, key);
    return ini_add(&import->ini, key, name, error);
}

static bool copy_crls(struct import *import, struct error *error)
{
    bool done = true;
    for (size_t i = 0; done && i < import->config->layer_count; i++)
        done = copy_beside(import, ini_key("crl", i).text, import->config->crl_files[i],
                           write_all_bytes, error);
    return done;
}

static bool filter_privileged_settings(struct import *import, struct error *error)
{
    bool done = true;
    if (import->arguments->allow_hooks) {
        for (enum hook hook = 0; done && hook < HOOK_COUNT; hook++)
            done = copy_beside(import, hook_setting_keys[hook], import->config->hooks[hook],
                               write_program, error);
        return done;
    }
    for (const struct entry *entry; (entry = privileged_settings_next(&import->ini, NULL));) {
        ini_remove(&import->ini, ini_key(entry->key, 0).text);
        import->changed = true;
    }
    return true;
}

/* Quotes in the sender's values may read differently once they are written again. */
static bool check_text(const struct import *import, struct bytes text, struct error *error)
{
    struct config *config = config_parse(import->destination.text, text, NULL, 0, error);
    bool done = config && (import->arguments->allow_hooks ||
                           privileged_settings_check(config, NULL, 0, error));
    config_free(config);
    return done;
}

static bool store(const struct import *import, struct span file, struct error *error)
{
    struct bytes content = span_bytes(file);
    return atomic_write(import->destination.text, write_all_bytes, &content, NULL, error);
}

/* A sealed profile never reaches the disk in the clear, and keeps its recovery key if it can. */
static bool install(const struct import *import, struct error *error)
{
    if (import->is_sealed && !import->changed)
        return store(import, import->file, error);
    if (import->is_sealed)
        log_line("the profile had to be changed, so it is sealed again; its recovery key opens "
                 "only the original file");
    struct content content = {.heading = FILES_PROFILE_HEADING,
                              .kind = INI_PROFILE,
                              .ini = &import->ini,
                              .config = import->config};
    struct span text, sealed = {0};
    bool done = files_compose(&content, &text, error) &&
                check_text(import, span_bytes(text), error) &&
                (!import->is_sealed || seal_content(&import->locks, import->destination.text,
                                                    span_bytes(text), &sealed, NULL, error)) &&
                store(import, import->is_sealed ? sealed : text, error);
    secret_free(&sealed);
    secret_free(&text);
    return done;
}

static void print_steps_for_unit(const struct import *import)
{
    const char *name = import->name;
    if (import->locks.passphrase)
        fprintf(stderr,
                "  Give the unit the passphrase:\n"
                "    systemd-ask-password -n | sudo systemd-creds encrypt --name=passphrase - \\\n"
                "        " CONFIG_DEFAULT_DIRECTORY "/%s.passphrase\n"
                "    sudo systemctl edit dtlsvpnd@%s    # and add, under [Service]:\n"
                "    LoadCredentialEncrypted=passphrase:" CONFIG_DEFAULT_DIRECTORY
                "/%s.passphrase\n",
                name, name, name);
    fprintf(stderr, "  Connect now and at each boot:  sudo systemctl enable --now dtlsvpnd@%s\n",
            name);
}

static void print_steps(const struct import *import)
{
    const char *path = import->destination.text;
    bool is_installed = config_is_installed(path, import->config);
    fputs("Installed ", stderr);
    output_text(path, stderr);
    fputs(import->is_sealed ? ", sealed.\nNext:\n" : ".\nNext:\n", stderr);
    if (is_installed)
        print_steps_for_unit(import);
    bool needs_allow_hooks = !is_installed && privileged_settings_next(&import->ini, NULL);
    fprintf(stderr, "  Connect in the foreground:     sudo dtlsvpnd %s",
            needs_allow_hooks ? "--allow-hooks " : "");
    output_shell_word(path, stderr);
    fputc('\n', stderr);
    if (import->is_sealed || is_piped(import->arguments))
        return;
    fputs("  Delete the original, which holds the same key:  rm ", stderr);
    output_shell_word(import->source, stderr);
    fputc('\n', stderr);
}

static bool show(const struct import *import, struct error *error)
{
    printf("The profile %s:\n", import->name);
    profile_summary_print(import->config, &import->ini, import->arguments->allow_hooks, stdout);
    return output_flush(error);
}

bool command_import(struct arguments *arguments, struct error *error)
{
    struct import import = {.arguments = arguments,
                            .source = is_piped(arguments) ? "standard input" : arguments->operand};
    secrets_lock_in_memory();
    bool done = choose_name(&import, error) && load(&import, error) && show(&import, error) &&
                folder_make(arguments->directory, FILES_FOLDER_MODE, error) &&
                filter_privileged_settings(&import, error) && copy_crls(&import, error) &&
                install(&import, error);
    if (done)
        print_steps(&import);
    for (size_t i = 0; !done && i < import.copy_count; i++)
        unlink(import.copies[i].text);
    ini_free(&import.ini);
    config_free(import.config);
    secret_free(&import.file);
    return done;
}
