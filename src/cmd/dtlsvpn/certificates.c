/* Opens a firm's certificate files, and maps their subjects to clients. */
#include "certificates.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/dtls/subject.h"
#include "dtlsvpn/seal/passphrase.h"

#include <stdlib.h>

static bool read_passphrase(const char *file, const char *encrypted, struct span *passphrase,
                            struct error *error)
{
    struct passphrase_request request = {.what = "passphrase", .subject = encrypted, .file = file};
    if (passphrase_get(&request, passphrase, error))
        return true;
    error_prefix(error, "%s is encrypted", encrypted);
    return false;
}

struct passphrase_source certificates_passphrases(const struct arguments *arguments)
{
    return (struct passphrase_source){.read = read_passphrase, .file = arguments->passphrase_file};
}

static bool reads_back(const char *text, const X509_NAME *subject)
{
    struct error ignored;
    struct pin written, read;
    X509_NAME *parsed = subject_parse(text, &ignored);
    bool same = parsed && pin_of_subject(parsed, &read) && pin_of_subject(subject, &written) &&
                pin_equal(&read, &written);
    X509_NAME_free(parsed);
    return same;
}

static bool add_subject(struct ini *record, size_t layer, const X509_NAME *subject,
                        const char *path, struct error *error)
{
    char *text = subject_text(subject);
    if (!text)
        return fail(error, "out of memory");
    ini_remove(record, ini_key("subject", layer).text); /* that of a client which it replaces */
    bool done = reads_back(text, subject)
                    ? ini_add(record, ini_key("subject", layer).text, text, error)
                    : fail_usage(error,
                                 "%s: its subject is empty, or has a part that is not text, so it "
                                 "cannot stand for a client",
                                 path);
    free(text);
    return done;
}

/* A request for nothing but another client's name is more likely the wrong file. */
static bool map_request(const struct arguments *arguments, const struct key_request *request,
                        size_t layer, struct ini *record, struct error *error)
{
    const char *name = arguments->operand;
    struct error ignored;
    if (strcmp(request->name, name) == 0)
        return true;
    if (X509_NAME_entry_count(request->subject) == 1 && clients_check_name(request->name, &ignored))
        return fail_usage(error,
                          "%s asks for the name '%s', not '%s'; add the client under that name, "
                          "give its certificate with --cert, or have it run: dtlsvpn request %s",
                          arguments->request, request->name, name, name);
    return add_subject(record, layer, request->subject, arguments->request, error);
}

static bool map_certificate(const char *path, const struct config *server, size_t layer,
                            const struct key_request *request,
                            struct passphrase_source *passphrases, struct ini *record,
                            struct error *error)
{
    X509 *certificate =
        enrolment_read_certificate(path, &server->layers[layer], request->key, passphrases, error);
    bool done =
        certificate && add_subject(record, layer, X509_get_subject_name(certificate), path, error);
    X509_free(certificate);
    return done;
}

bool certificates_add_subjects(const struct arguments *arguments, const struct config *server,
                               const struct enrolment_requests *requests, struct ini *record,
                               struct error *error)
{
    const char *paths[LAYERS_MAX];
    size_t count, place = 0;
    bool done = arguments_list(arguments, "cert", paths, &count, error);
    if (done && count > 0 && ini_find(&arguments->settings, "subject", NULL))
        return fail_usage(error, "give --cert or --subject, not both");
    struct passphrase_source passphrases = certificates_passphrases(arguments);
    for (size_t i = 0; done && i < server->layer_count; i++) {
        const struct key_request *request = &requests->keys[i];
        if (!server->layers[i].authorities)
            continue;
        if (place < count)
            done = map_certificate(paths[place++], server, i, request, &passphrases, record, error);
        else if (request->key && !ini_find(record, ini_key("subject", i).text, NULL))
            done = map_request(arguments, request, i, record, error);
    }
    passphrase_source_wipe(&passphrases);
    return done &&
           (place == count || fail_usage(error, "--cert %s: the server has no%s layer with a 'ca'",
                                         paths[place], place > 0 ? " further" : ""));
}

void certificates_print_subjects(const struct config *server, const struct ini *record)
{
    for (size_t i = 0; i < server->layer_count; i++) {
        const struct entry *entry = ini_find(record, ini_key("subject", i).text, NULL);
        if (!entry)
            continue;
        fprintf(stderr, "In layer %zu it is whoever has a certificate for: ", i + 1);
        output_text(entry->value, stderr);
        fputc('\n', stderr);
    }
}
