/* Targets for files. An input that holds several has a form feed between them. */
#include "fuzz.h"

#include "config/pem.h"
#include "config/text.h"
#include "seal/header.h"
#include "seal/key_wrapping.h"

#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/enrolment.h"

#include <openssl/evp.h>
#include <unistd.h>

static struct bytes named_file;

/* The linker puts it in the place of text_load(), so that no input can have a real file opened. */
bool load_named_file(struct text *text, const char *path,
                     struct error *error) __asm__("__wrap_text_load");

bool load_named_file(struct text *text, const char *path, struct error *error)
{
    *text = (struct text){.path = path};
    if (named_file.size == 0)
        return fail_usage(error, "%s: no such file", path);
    text->storage =
        (struct span){exact_memory(named_file, named_file.size + 2).data, named_file.size};
    return true;
}

static struct bytes take_file(struct reader *input)
{
    const uint8_t *end = memchr(input->next, '\f', input->left);
    if (!end)
        return take_rest(input);
    struct bytes file = read_bytes(input, (size_t)(end - input->next));
    read_u8(input);
    return file;
}

/* `error` started zeroed. */
static bool expect_explained(bool done, const struct error *error)
{
    ck_assert(done || (error->message[0] != '\0' && error->exit_status != EXIT_SUCCESS));
    return done;
}

static void try_client(struct config *server, struct bytes file)
{
    struct config_client client = {0};
    struct ini ini;
    struct pem_file pem;
    struct error error = {0};
    expect_explained(ini_parse(&ini, "client.conf", file, &pem, &error) &&
                         clients_prepare_new(server, "client", &ini, &client, &error),
                     &error);
    clients_release(&client);
    pem_free(&pem);
    ini_free(&ini);
}

static void try_crls(const struct config *config)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        char *pem = NULL;
        struct error error = {0};
        if (config->crl_files[i])
            expect_explained(authorities_read(config, i, &pem, &error), &error);
        free(pem);
    }
}

/* A server's file or a profile, whatever file that names, and a client's file on the server. */
bool fuzz_config(struct reader *input)
{
    struct bytes file = take_file(input);
    named_file = take_file(input);
    struct error error = {0};
    struct config *config = config_parse("a.conf", file, NULL, 0, &error);
    expect_explained(config, &error);
    if (!config)
        return false;
    ck_assert(config->layer_count >= 1 && config->layer_count <= LAYERS_MAX);
    ck_assert(config->endpoint_count <= ENDPOINTS_MAX && config->dns_count <= DNS_SERVERS_MAX);
    ck_assert(config->addresses.count <= NETWORKS_MAX && config->routes.count <= ROUTES_MAX);
    ck_assert(config->peer_timeout > config->keepalive);
    try_crls(config);
    if (config->role == ROLE_SERVER) {
        ck_assert(config->mtu >= TUNNEL_MTU_MIN && config->mtu <= TUNNEL_MTU_MAX);
        try_client(config, take_rest(input));
    }
    config_free(config);
    return true;
}

/* A device's request, in PEM or DER. */
bool fuzz_key_request(struct reader *input)
{
    static const struct config server = {.layer_count = 1};
    struct enrolment_requests requests;
    struct error error = {0};
    named_file = take_rest(input);
    bool done =
        expect_explained(enrolment_read_requests(&requests, "request", &server, &error), &error);
    ck_assert(!done || (requests.keys[0].key && strlen(requests.keys[0].name) <= PEER_NAME_MAX));
    enrolment_free_requests(&requests);
    return done;
}

/* The server has chosen the values, and none may become a line of its own. */
static void expect_nothing_to_run(const struct ini *ini, const struct config *config)
{
    static const char *const local[] = {"on-up", "on-down", "on-handover", "control-group", "tcti"};
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    ini_write(ini, INI_PROFILE, config, out);
    fclose(out);

    struct ini written;
    struct pem_file pem;
    struct error error;
    bool parsed =
        ini_parse(&written, "profile", (struct bytes){(uint8_t *)text, size}, &pem, &error);
    ck_assert_msg(parsed, "%s", error.message);
    for (size_t i = 0; i < COUNT_OF(local); i++)
        ck_assert_ptr_null(ini_find(&written, local[i], NULL));
    pem_free(&pem);
    ini_free(&written);
    free(text);
}

/* The server's answer to a request, and the device's keys. */
bool fuzz_answer(struct reader *input)
{
    struct memory_file answer = memory_file_of(take_file(input));
    named_file = take_rest(input);
    struct answer_files files = {.answer = answer.path, .requested_keys = "keys"};
    struct ini ini;
    struct config *config = calloc(1, sizeof *config);
    struct error error = {0};
    bool done = expect_explained(enrolment_read_answer(&files, &ini, config, &error), &error);
    if (done)
        expect_nothing_to_run(&ini, config);
    config_free(config);
    ini_free(&ini);
    close(answer.fd);
    return done;
}

/* All that unsealing does with the file's bytes, but for the slow scrypt and the TPM. */
static void expect_not_unsealed(const struct seal_parts *parts, struct bytes recovery_key)
{
    const struct seal_header *header = &parts->header;
    struct seal_key lock = {{0}}, key;
    struct error error = {0};
    expect_explained(lock_recovery(recovery_key, header, &lock, &error), &error);
    ck_assert(!cipher_unwrap(&lock, &header->recovery, &key));
    struct span content = exact_memory((struct bytes){0}, header->content_size);
    ck_assert(!cipher_decrypt(&lock, parts->header.nonce, parts->header_bytes, parts->ciphertext,
                              content.data));
    free(content.data);
    EVP_PKEY_free(tpm_key_public(&header->tpm.object));
}

/* A recovery key, a header that gets a right checksum, and the rest of a sealed file. */
bool fuzz_sealed(struct reader *input)
{
    struct bytes recovery_key = take_part(input);
    struct bytes header = take_part(input);
    struct bytes rest = take_rest(input);
    struct span file = exact_memory(header, header.size + SEAL_CHECKSUM_SIZE + rest.size);
    ck_assert(
        EVP_Digest(file.data, header.size, file.data + header.size, NULL, EVP_sha256(), NULL));
    memcpy(file.data + file.size - rest.size, rest.data, rest.size);

    struct seal_parts parts;
    struct error error = {0};
    bool done = expect_explained(seal_header_read(&parts, span_bytes(file), &error), &error);
    if (done) {
        struct scrypt_cost cost = parts.header.cost;
        ck_assert(!(parts.header.locks & LOCK_PASSPHRASE) ||
                  (uint64_t)cost.r * cost.p << cost.log_n <= 1 << 23);
        ck_assert(parts.header_bytes.size + parts.ciphertext.size == file.size);
        expect_not_unsealed(&parts, recovery_key);
    }
    free(file.data);
    return done;
}
