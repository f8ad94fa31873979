/* `dtlsvpn seal` and `unseal`: a file is read whole, and its other form written whole. */
#include "command.h"
#include "files.h"
#include "help.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/host/io/atomic_write.h"
#include "dtlsvpn/seal/secret.h"
#include "dtlsvpn/seal/tpm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define SHARED_OPTIONS                                                                             \
    "  --passphrase-file FILE  take the passphrase from FILE, not from the terminal\n"             \
    "  --tcti TCTI             the TPM (default: $TPM2TOOLS_TCTI, or " TPM_DEFAULT_TCTI ")\n"      \
    "  --output FILE           write this new file and leave the other; - for standard output\n"   \
    "With --output, FILE may be - for standard input.\n\n"

const char help_seal[] =
    "Usage: dtlsvpn seal FILE [OPTION]...\n"
    "Encrypts a profile, or any file of up to 16 MiB, in its place; by default under a\n"
    "passphrase. dtlsvpnd and dtlsvpn-ping take a sealed profile as they take a plain one.\n\n"
    "  --tpm                   seal it to this machine's TPM instead\n"
    "  --passphrase            with --tpm: need a passphrase too (--passphrase-file implies it)\n"
    "  --pcrs N,N,...          with --tpm: only while these PCRs hold their present values\n"
    "  --recovery              also print a recovery key, which opens it anywhere\n" SHARED_OPTIONS
    "Examples:\n"
    "  sudo dtlsvpn seal laptop.conf --tpm --passphrase --recovery\n"
    "  sudo dtlsvpn seal router.conf --tpm --pcrs 0,7 --recovery\n";

const char help_unseal[] =
    "Usage: dtlsvpn unseal FILE [OPTION]...\n"
    "Decrypts a sealed file in its place. The file says whether that needs the TPM.\n\n"
    "  --recovery              use the recovery key, typed or from "
    "--passphrase-file\n" SHARED_OPTIONS "Examples:\n"
    "  sudo dtlsvpn unseal laptop.conf --output - | less\n"
    "  dtlsvpn unseal laptop.conf --recovery\n";

struct source {
    const char *name;
    struct span content;
    struct stat status;
    char *replaced; /* its path without symbolic links, or NULL if the result goes elsewhere */
};

static bool is_standard_stream(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

static bool read_source(struct source *source, const struct arguments *arguments, size_t most,
                        struct error *error)
{
    const char *path = arguments->operand, *output = arguments->output;
    bool piped = is_standard_stream(path);
    *source = (struct source){.name = piped ? "standard input" : path};
    /* Here only to spare the user a passphrase that is typed in vain. */
    if (output && !is_standard_stream(output) && access(output, F_OK) == 0)
        return fail(error, "%s exists, and is never overwritten; move it away first", output);
    if (!piped && stat(path, &source->status) < 0)
        return fail_usage(error, "%s: %m", path);
    if (!output && !S_ISREG(source->status.st_mode))
        return fail_usage(error, "%s is no regular file, so it cannot be replaced; give --output",
                          source->name);
    if (!output)
        source->replaced = realpath(path, NULL);
    int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || (!output && !source->replaced))
        return fail_usage(error, "%s: %m%s", path, errno == EACCES ? "; try with sudo" : "");
    bool done = secret_read(&source->content, fd, most, source->name, error);
    if (!piped)
        close(fd);
    return done && (!piped || source->content.size > 0 ||
                    fail(error, "standard input is empty; has the command that feeds it failed?"));
}

static void free_source(struct source *source)
{
    secret_free(&source->content);
    free(source->replaced);
}

static bool write_result(const struct source *source, const char *output, struct bytes result,
                         struct error *error)
{
    if (is_standard_stream(output))
        return write_all_bytes(STDOUT_FILENO, &result) ||
               fail(error, "cannot write to standard output: %m");
    if (output)
        return atomic_write(output, write_all_bytes, &result, NULL, error);
    return files_check_unchanged(source->replaced, &source->status, error) &&
           atomic_write(source->replaced, write_all_bytes, &result, &source->status, error);
}

static bool name_source(const struct source *source, struct error *error)
{
    error_prefix(error, "%s", source->name);
    return false;
}

/* Also as tpm2-tools and systemd write them: sha256:0,7 and 0+7. */
static bool parse_pcrs(const char *list, uint32_t *pcrs, struct error *error)
{
    static const char bank[] = "sha256:";
    const char *next = strncmp(list, bank, strlen(bank)) == 0 ? list + strlen(bank) : list;
    for (;; next++) {
        char word[4];
        unsigned long pcr;
        size_t size = strcspn(next, ",+");
        if (snprintf(word, sizeof word, "%.*s", (int)size, next) >= (int)sizeof word ||
            !parse_number(word, 0, TPM_PCR_COUNT - 1, &pcr))
            return fail_usage(error, "--pcrs %s: must be numbers from 0 to %d, such as 0,7", list,
                              TPM_PCR_COUNT - 1);
        *pcrs |= 1U << pcr;
        next += size;
        if (*next == '\0')
            return true;
    }
}

static bool make_plan(struct seal_plan *plan, const struct arguments *arguments,
                      struct error *error)
{
    *plan = (struct seal_plan){.passphrase = arguments->passphrase || arguments->passphrase_file ||
                                             !arguments->tpm,
                               .tpm = arguments->tpm,
                               .passphrase_file = arguments->passphrase_file,
                               .tcti = arguments->tcti};
    if (!arguments->tpm && (arguments->pcrs || arguments->tcti))
        return fail_usage(error, "--%s needs --tpm", arguments->pcrs ? "pcrs" : "tcti");
    if (is_standard_stream(arguments->output) && isatty(STDOUT_FILENO))
        return fail_usage(error, "a sealed file is not text; redirect standard output");
    return !arguments->pcrs || parse_pcrs(arguments->pcrs, &plan->pcrs, error);
}

/* An easy mistake with the shell's completion, after which nothing could unseal the file. */
static bool check_passphrase_file(const struct source *source, const char *path,
                                  struct error *error)
{
    struct stat status;
    return !path || stat(path, &status) < 0 || status.st_dev != source->status.st_dev ||
           status.st_ino != source->status.st_ino ||
           fail_usage(error, "%s cannot be its own passphrase file; name another", source->name);
}

/* Before the file is written, so that there is never one whose recovery key nobody got. */
static bool show_recovery_key(const struct recovery_text *recovery, const char *output,
                              struct error *error)
{
    fputs("This recovery key opens the file on any machine, with no passphrase. It is shown only\n"
          "now. Keep it away from the file and its backups.\n",
          stderr);
    int fd = is_standard_stream(output) ? STDERR_FILENO : STDOUT_FILENO;
    struct bytes text = {(const uint8_t *)recovery->text, strlen(recovery->text)};
    return (write_all_bytes(fd, &text) && write(fd, "\n", 1) == 1) ||
           fail(error, "cannot print the recovery key, so nothing is sealed: %m");
}

static void report_sealed(const struct source *source, const struct arguments *arguments,
                          const struct seal_plan *plan)
{
    const char *lock = !plan->tpm         ? "a passphrase"
                       : plan->passphrase ? "this machine's TPM and a passphrase"
                                          : "this machine's TPM";
    log_line("sealed %s under %s", source->name, lock);
    if (S_ISREG(source->status.st_mode) && arguments->output)
        log_line("%s itself is still plain", source->name);
    else if (source->replaced && source->status.st_nlink > 1)
        log_line("warning: its other hard links are still plain");
    if (plan->tpm && !plan->passphrase && !plan->pcrs)
        log_line("this protects only copies of the file; against theft of the machine, add "
                 "--passphrase or --pcrs");
    if (plan->tpm && !arguments->recovery)
        log_line("it has no recovery key, so it is lost with this TPM%s",
                 plan->pcrs ? ", or when an update changes those PCRs" : "");
}

bool command_seal(struct arguments *arguments, struct error *error)
{
    struct seal_plan plan;
    struct source source = {0};
    struct span sealed = {0};
    struct recovery_text key;
    struct recovery_text *recovery = arguments->recovery ? &key : NULL;
    secrets_lock_in_memory();
    bool ready =
        make_plan(&plan, arguments, error) &&
        read_source(&source, arguments, SEAL_CONTENT_MAX, error) &&
        check_passphrase_file(&source, plan.passphrase_file, error) &&
        (!seal_recognise(span_bytes(source.content)) ||
         fail_usage(error, "%s is sealed already; unseal it first", source.name)) &&
        (seal_content(&plan, source.name, span_bytes(source.content), &sealed, recovery, error) ||
         name_source(&source, error)) &&
        (!recovery || show_recovery_key(recovery, arguments->output, error));
    bool done = ready && write_result(&source, arguments->output, span_bytes(sealed), error);
    if (done)
        report_sealed(&source, arguments, &plan);
    else if (ready && recovery)
        log_line("nothing is sealed, so throw that recovery key away");
    explicit_bzero(&key, sizeof key);
    secret_free(&sealed);
    free_source(&source);
    return done;
}

bool command_unseal(struct arguments *arguments, struct error *error)
{
    struct unlocker unlocker = {.passphrase_file = arguments->passphrase_file,
                                .tcti = arguments->tcti,
                                .recovery = arguments->recovery};
    struct source source;
    struct span content = {0};
    secrets_lock_in_memory();
    bool done =
        read_source(&source, arguments, SEAL_CONTENT_MAX + SEAL_OVERHEAD_MAX, error) &&
        (unseal_content(&unlocker, source.name, span_bytes(source.content), &content, error) ||
         name_source(&source, error)) &&
        write_result(&source, arguments->output, span_bytes(content), error);
    if (done && source.replaced)
        log_line("%s is plain again", source.name);
    unlocker_wipe(&unlocker);
    secret_free(&content);
    free_source(&source);
    return done;
}
