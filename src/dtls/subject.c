/* Writes and reads subjects. OpenSSL prints the form of RFC 4514, but has no parser for it. */
#include "dtlsvpn/dtls/subject.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <string.h>

#define AS_ASCII (XN_FLAG_RFC2253 & ~(unsigned long)XN_FLAG_DUMP_UNKNOWN_FIELDS)
#define AS_UTF8  (AS_ASCII & ~(unsigned long)ASN1_STRFLGS_ESC_MSB)

static char *print(const char *prefix, const X509_NAME *subject, unsigned long flags)
{
    char *text = NULL;
    BIO *bio = BIO_new(BIO_s_mem());
    if (bio && BIO_printf(bio, "%s", prefix) >= 0 &&
        X509_NAME_print_ex(bio, subject, 0, flags) >= 0 && BIO_write(bio, "", 1) == 1) {
        BIO_get_mem_data(bio, &text);
        text = strdup(text);
    }
    BIO_free(bio);
    return text;
}

char *subject_pinned_text(const X509_NAME *subject)
{
    return print("subject:", subject, AS_ASCII);
}

bool pin_of_subject(const X509_NAME *subject, struct pin *pin)
{
    char *text = subject_pinned_text(subject);
    bool done = text && EVP_Digest(text, strlen(text), pin->bytes, NULL, EVP_sha256(), NULL);
    free(text);
    return done;
}

/* C1 controls, odd blanks, marks of direction and the byte order mark do not survive a copy. */
static bool has_invisible(const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at != '\0'; at++) {
        if ((at[0] == 0xc2 && at[1] <= 0xa0) || (at[0] == 0xe2 && (at[1] & 0xfe) == 0x80))
            return true;
    }
    return strstr(text, "\xef\xbb\xbf") != NULL;
}

char *subject_text(const X509_NAME *subject)
{
    char *text = print("", subject, AS_UTF8);
    if (text && has_invisible(text)) {
        free(text);
        text = print("", subject, AS_ASCII);
    }
    char *quotable = text ? calloc(2 * strlen(text) + 1, 1) : NULL, *end = quotable;
    for (const char *at = text; quotable && *at != '\0'; at++) {
        if (*at == '"') /* it comes after its backslash */
            end = stpcpy(end, "22");
        else
            *end++ = *at;
    }
    free(text);
    return quotable;
}

/* Moves `*at` to the first of `stops` that is not escaped, or to the end. Returns the size of what
 * it has put in `out`, which is without escapes and without bare blanks at either end. */
static size_t read_until(const char **at, const char *stops, char *out)
{
    const char *next = *at + strspn(*at, " ");
    size_t size = 0, kept = 0;
    for (; *next != '\0' && !strchr(stops, *next); next++) {
        bool escaped = next[0] == '\\' && next[1] != '\0';
        next += escaped;
        out[size] = *next;
        if (escaped && isxdigit((unsigned char)next[0]) && isxdigit((unsigned char)next[1])) {
            out[size] = (char)(OPENSSL_hexchar2int((unsigned char)next[0]) << 4 |
                               OPENSSL_hexchar2int((unsigned char)next[1]));
            next++;
        }
        if (out[size++] != ' ' || escaped)
            kept = size;
    }
    *at = next;
    out[kept] = '\0';
    return kept;
}

/* The text has the last attribute first. `joins` is for one that a plus sign ties to the last. */
static bool read_attribute(X509_NAME *subject, const char **at, bool joins, char *room,
                           struct error *error)
{
    if (read_until(at, "=,+", room) == 0 || **at != '=')
        return fail_usage(error, "must be like CN=Field Laptop,O=Firm, with \\ before a comma or a "
                                 "plus sign that is part of a value");
    ASN1_OBJECT *type = OBJ_txt2obj(room, false);
    if (!type)
        return fail_usage(error,
                          "'%.40s' is not an attribute such as CN, OU, O, DC or emailAddress; "
                          "'openssl x509 -noout -subject -nameopt RFC2253' prints the right form",
                          room);
    ++*at;
    size_t size = read_until(at, ",+", room);
    bool added = X509_NAME_add_entry_by_OBJ(subject, type, V_ASN1_UTF8STRING, (uint8_t *)room,
                                            (int)size, 0, joins);
    ASN1_OBJECT_free(type);
    return added || fail(error, "out of memory");
}

X509_NAME *subject_parse(const char *text, struct error *error)
{
    X509_NAME *subject = X509_NAME_new();
    char *room = malloc(strlen(text) + 1);
    bool done = (subject && room) || fail(error, "out of memory");
    for (char separator = ','; done && separator != '\0'; separator = *text++)
        done = read_attribute(subject, &text, separator == '+', room, error);
    done = done && (i2d_X509_NAME(subject, NULL) > 0 || fail_usage(error, "must be UTF-8"));
    free(room);
    ERR_clear_error();
    if (done)
        return subject;
    X509_NAME_free(subject);
    return NULL;
}
