/* Writes and reads the header, and refuses what is damaged or would cost too much. */
#include "header.h"

#include <openssl/evp.h>

enum {
    VERSION_PLAIN = 1,
    VERSION_WITH_NONCE = 2,
    LOCKS_KNOWN = LOCK_PASSPHRASE | LOCK_TPM | LOCK_RECOVERY,
    LOG_WORK_MAX = 23, /* of N * r * p: 1 GiB at most, and some seconds */
};

/* After the name come the bytes that a transfer as text would change. */
static const uint8_t magic[16] = "\x89"
                                 "dtlsvpn-seal\r\n";

bool seal_recognise(struct bytes start)
{
    return start.size >= SEAL_MARK_SIZE && memcmp(start.data, magic, SEAL_MARK_SIZE) == 0;
}

static bool compute_checksum(struct bytes bytes, uint8_t checksum[SEAL_CHECKSUM_SIZE])
{
    return EVP_Digest(bytes.data, bytes.size, checksum, NULL, EVP_sha256(), NULL);
}

bool seal_header_write(const struct seal_header *header, struct writer *writer)
{
    write_bytes(writer, magic, sizeof magic);
    write_number(writer, header->has_nonce ? VERSION_WITH_NONCE : VERSION_PLAIN, 1);
    write_number(writer, header->locks, 1);
    write_number(writer, header->content_size, 4);
    write_bytes(writer, header->salt, sizeof header->salt);
    write_number(writer, header->cost.log_n, 1);
    write_number(writer, header->cost.r, 1);
    write_number(writer, header->cost.p, 1);
    write_bytes(writer, header->main.bytes, sizeof header->main.bytes);
    write_bytes(writer, header->recovery.bytes, sizeof header->recovery.bytes);
    write_number(writer, header->tpm.pcrs, 4);
    write_tpm_blob(writer, &header->tpm.parent);
    write_tpm_blob(writer, &header->tpm.object.public_area);
    write_tpm_blob(writer, &header->tpm.object.private_area);
    write_bytes(writer, header->nonce, header->has_nonce ? sizeof header->nonce : 0);
    struct bytes summed = writer_bytes(writer);
    uint8_t *checksum = write_room(writer, SEAL_CHECKSUM_SIZE);
    return checksum && compute_checksum(summed, checksum);
}

static void read_fields(struct seal_header *header, struct reader *reader)
{
    header->locks = read_u8(reader);
    header->content_size = read_u32(reader);
    read_copy(reader, header->salt, sizeof header->salt);
    header->cost.log_n = read_u8(reader);
    header->cost.r = read_u8(reader);
    header->cost.p = read_u8(reader);
    read_copy(reader, header->main.bytes, sizeof header->main.bytes);
    read_copy(reader, header->recovery.bytes, sizeof header->recovery.bytes);
    header->tpm.pcrs = read_u32(reader);
    read_tpm_blob(reader, &header->tpm.parent);
    read_tpm_blob(reader, &header->tpm.object.public_area);
    read_tpm_blob(reader, &header->tpm.object.private_area);
    memset(header->nonce, 0, sizeof header->nonce);
    read_copy(reader, header->nonce, header->has_nonce ? sizeof header->nonce : 0);
}

/* RFC 7914 wants N below 2^(16 r). */
static bool check_cost(struct scrypt_cost cost, struct error *error)
{
    return (cost.log_n > 0 && cost.log_n <= LOG_WORK_MAX && cost.log_n < 16 * cost.r &&
            cost.p > 0 && cost.r * cost.p <= 1 << (LOG_WORK_MAX - cost.log_n)) ||
           fail_usage(error,
                      "refusing its absurd scrypt costs (N = 2^%u, r = %u, p = %u): the file was "
                      "changed; use another copy",
                      cost.log_n, cost.r, cost.p);
}

static bool refuse(const char *cause, struct error *error)
{
    return fail_usage(error, "%s; use another copy", cause);
}

static bool check_sizes(const struct seal_parts *parts, struct error *error)
{
    size_t expected = (size_t)parts->header.content_size + SEAL_TAG_SIZE;
    if (parts->header.content_size > SEAL_CONTENT_MAX)
        return refuse("the file was changed: its header claims more than can be sealed", error);
    if (parts->ciphertext.size < expected)
        return refuse("the file was cut short", error);
    return parts->ciphertext.size == expected ||
           refuse("the file was changed: it goes on past its end", error);
}

/* The checksum proves nothing, but it tells damage from a wrong passphrase, and spares the TPM a
 * failed try. What authenticates the header is the content's tag. */
bool seal_header_read(struct seal_parts *parts, struct bytes file, struct error *error)
{
    if (!seal_recognise(file))
        return fail_usage(error, "not a sealed file, or its start was cut or changed");
    struct reader reader = reader_of(file);
    struct bytes start = read_bytes(&reader, sizeof magic);
    unsigned version = read_u8(&reader);
    if (!reader.failed && memcmp(start.data, magic, sizeof magic) != 0)
        return refuse("the file was changed, perhaps by being copied as text", error);
    if (!reader.failed && version != VERSION_PLAIN && version != VERSION_WITH_NONCE)
        return fail_usage(error,
                          "it is sealed in version %u of the format, or was changed; this dtlsvpn "
                          "reads up to version %d, so try a newer one",
                          version, VERSION_WITH_NONCE);

    struct seal_header *header = &parts->header;
    header->has_nonce = version == VERSION_WITH_NONCE;
    read_fields(header, &reader);
    struct bytes summed = {file.data, file.size - reader.left};
    parts->checksum = read_bytes(&reader, SEAL_CHECKSUM_SIZE);
    if (reader.failed)
        return refuse("the file was cut short or changed: its header is incomplete", error);
    parts->header_bytes = (struct bytes){file.data, file.size - reader.left};
    parts->ciphertext = read_bytes(&reader, reader.left);

    uint8_t checksum[SEAL_CHECKSUM_SIZE];
    if (header->locks & LOCK_PASSPHRASE && !check_cost(header->cost, error))
        return false;
    if (!compute_checksum(summed, checksum) ||
        memcmp(checksum, parts->checksum.data, sizeof checksum) != 0)
        return refuse("the file was changed: its header is damaged", error);
    if (header->locks & ~(unsigned)LOCKS_KNOWN || !(header->locks & (LOCK_PASSPHRASE | LOCK_TPM)) ||
        header->tpm.pcrs >> TPM_PCR_COUNT)
        return refuse("the file was changed: its header names impossible locks", error);
    return check_sizes(parts, error);
}
