/* The PEM form of a TPM's key, and the public key inside it. */
#include "dtlsvpn/dtls/tpm_key.h"

#include <openssl/asn1t.h>
#include <openssl/core_names.h>
#include <openssl/pem.h>

#define LOADABLE_KEY_OID "2.23.133.10.1.3"

/* From the TPM 2.0 Library specification, part 2. */
enum {
    OWNER_HIERARCHY = 0x40000001,
    ALGORITHM_NULL = 0x10,
    ALGORITHM_ECDSA = 0x18,
    ALGORITHM_ECC = 0x23,
    CURVE_P256 = 3,
    COORDINATE_SIZE = 32,
};

typedef struct {
    ASN1_OBJECT *type;
    ASN1_BOOLEAN empty_auth;
    ASN1_INTEGER *parent;
    ASN1_OCTET_STRING *public_area;
    ASN1_OCTET_STRING *private_area;
} key_file;

/* clang-format off */
ASN1_SEQUENCE(key_file) = {
    ASN1_SIMPLE(key_file, type, ASN1_OBJECT),
    ASN1_EXP(key_file, empty_auth, ASN1_BOOLEAN, 0),
    ASN1_SIMPLE(key_file, parent, ASN1_INTEGER),
    ASN1_SIMPLE(key_file, public_area, ASN1_OCTET_STRING),
    ASN1_SIMPLE(key_file, private_area, ASN1_OCTET_STRING),
} static_ASN1_SEQUENCE_END(key_file)

void read_tpm_blob(struct reader *reader, struct tpm_blob *blob)
/* clang-format on */
{
    size_t size = read_u16(reader);
    reader->failed |= size > sizeof blob->data;
    blob->size = reader->failed ? 0 : size;
    read_copy(reader, blob->data, blob->size);
}

void write_tpm_blob(struct writer *writer, const struct tpm_blob *blob)
{
    write_vector(writer, (struct bytes){blob->data, blob->size}, 2);
}

/* A TPM may leave out leading zeros. */
static void read_coordinate(struct reader *reader, uint8_t out[COORDINATE_SIZE])
{
    size_t size = read_u16(reader);
    reader->failed |= size > COORDINATE_SIZE;
    if (!reader->failed)
        read_copy(reader, out + COORDINATE_SIZE - size, size);
}

static bool read_point(const struct tpm_blob *area, uint8_t point[1 + 2 * COORDINATE_SIZE])
{
    struct reader reader = reader_of((struct bytes){area->data, area->size});
    bool suitable = read_u16(&reader) == ALGORITHM_ECC;
    read_bytes(&reader, 2 + 4);                      /* the hash of its name, and its attributes */
    read_vector(&reader, 2);                         /* its policy */
    suitable &= read_u16(&reader) == ALGORITHM_NULL; /* only a parent has a cipher */
    uint16_t scheme = read_u16(&reader);
    if (scheme == ALGORITHM_ECDSA)
        read_u16(&reader); /* its hash */
    suitable &= scheme == ALGORITHM_ECDSA || scheme == ALGORITHM_NULL;
    suitable &= read_u16(&reader) == CURVE_P256;
    suitable &= read_u16(&reader) == ALGORITHM_NULL; /* no key derivation */
    point[0] = POINT_CONVERSION_UNCOMPRESSED;
    read_coordinate(&reader, point + 1);
    read_coordinate(&reader, point + 1 + COORDINATE_SIZE);
    return suitable && reader_done(&reader);
}

EVP_PKEY *tpm_key_public(const struct tpm_object *key)
{
    char curve[] = SN_X9_62_prime256v1;
    uint8_t point[1 + 2 * COORDINATE_SIZE] = {0};
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point, sizeof point),
        OSSL_PARAM_END};
    EVP_PKEY *public_key = NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    if (maker && read_point(&key->public_area, point) && EVP_PKEY_fromdata_init(maker) > 0)
        EVP_PKEY_fromdata(maker, &public_key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(maker);
    return public_key;
}

static bool take_blob(const ASN1_OCTET_STRING *string, struct tpm_blob *blob)
{
    struct reader reader = reader_of(
        (struct bytes){ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string)});
    read_tpm_blob(&reader, blob);
    return reader_done(&reader);
}

static bool put_blob(ASN1_OCTET_STRING *string, const struct tpm_blob *blob)
{
    uint8_t memory[sizeof *blob];
    struct writer writer = writer_of(memory, sizeof memory);
    write_tpm_blob(&writer, blob);
    return ASN1_OCTET_STRING_set(string, memory, (int)writer.size);
}

bool tpm_key_read_pem(struct tpm_object *key, BIO *bio)
{
    char no_passphrase[] = "";
    uint8_t *der;
    long size;
    if (!PEM_bytes_read_bio(&der, &size, NULL, TPM_KEY_LABEL, bio, NULL, no_passphrase))
        return false;
    const uint8_t *next = der;
    key_file *file = (key_file *)ASN1_item_d2i(NULL, &next, size, ASN1_ITEM_rptr(key_file));
    char type[sizeof LOADABLE_KEY_OID + 1];
    bool done = file && OBJ_obj2txt(type, sizeof type, file->type, 1) > 0 &&
                strcmp(type, LOADABLE_KEY_OID) == 0 && file->empty_auth &&
                ASN1_INTEGER_get(file->parent) == OWNER_HIERARCHY &&
                take_blob(file->public_area, &key->public_area) &&
                take_blob(file->private_area, &key->private_area);
    ASN1_item_free((ASN1_VALUE *)file, ASN1_ITEM_rptr(key_file));
    OPENSSL_free(der);
    return done;
}

bool tpm_key_write_pem(const struct tpm_object *key, BIO *bio)
{
    key_file *file = (key_file *)ASN1_item_new(ASN1_ITEM_rptr(key_file));
    if (!file)
        return false;
    file->type = OBJ_txt2obj(LOADABLE_KEY_OID, 1);
    file->empty_auth = 0xff;
    uint8_t *der = NULL;
    int size = 0;
    if (file->type && ASN1_INTEGER_set(file->parent, OWNER_HIERARCHY) &&
        put_blob(file->public_area, &key->public_area) &&
        put_blob(file->private_area, &key->private_area))
        size = ASN1_item_i2d((ASN1_VALUE *)file, &der, ASN1_ITEM_rptr(key_file));
    bool done = size > 0 && PEM_write_bio(bio, TPM_KEY_LABEL, "", der, size) > 0;
    OPENSSL_free(der);
    ASN1_item_free((ASN1_VALUE *)file, ASN1_ITEM_rptr(key_file));
    return done;
}
