/* Subjects as text, and clients that are known by them. */
#include "config_files.h"
#include "suite.h"

#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/dtls/subject.h"

static struct pin pin_of_text(const char *text)
{
    struct error error;
    struct pin pin;
    X509_NAME *subject = subject_parse(text, &error);
    ck_assert_msg(subject, "%s: %s", text, error.message);
    ck_assert(pin_of_subject(subject, &pin));
    X509_NAME_free(subject);
    return pin;
}

static void enter(void)
{
    scratch_enter();
    ck_assert_int_eq(mkdir("clients", 0700), 0);
}

static struct config *load_server(void)
{
    struct pem pem = new_pem();
    write_file("ca.pem", "%s", pem.text);
    write_file("a.conf", "format = 1\nrole = server\nnetwork = 10.77.0.0/16\nca = ca.pem\n%s",
               pem.text);
    return load_with("a.conf", NULL, 0);
}

static void write_client(const char *name, unsigned host, const char *lines)
{
    char path[64];
    snprintf(path, sizeof path, "clients/%s.conf", name);
    write_file(path, "format = 1\naddress = 10.77.0.%u\n%s\n", host, lines);
}

static const struct {
    int type;
    char bytes[32];
    int size;
    const char *text;
} names[] = {
    {V_ASN1_PRINTABLESTRING, "Field Laptop", -1, "CN=Field Laptop,O=Firm"},
    {V_ASN1_UTF8STRING, "Jürgen 李", -1, "CN=Jürgen 李,O=Firm"},
    {V_ASN1_T61STRING, "J\xfcrgen", -1, "CN=Jürgen,O=Firm"},
    {V_ASN1_BMPSTRING, "\0J\0\xfc", 4, "CN=Jü,O=Firm"},
    {V_ASN1_UTF8STRING, "Smith, Ann", -1, "CN=Smith\\, Ann,O=Firm"},
    {V_ASN1_UTF8STRING, "a+OU=b", -1, "CN=a\\+OU=b,O=Firm"},
    {V_ASN1_UTF8STRING, "\"Al\" #1 ;\\", -1, "CN=\\22Al\\22 #1 \\;\\\\,O=Firm"},
    {V_ASN1_UTF8STRING, " padded ", -1, "CN=\\ padded\\ ,O=Firm"},
    {V_ASN1_UTF8STRING, "#0c", -1, "CN=\\#0c,O=Firm"},
    {V_ASN1_UTF8STRING, "bob\0\n\x1b", 6, "CN=bob\\00\\0A\\1B,O=Firm"},
    {V_ASN1_UTF8STRING, "a\xc2\xa0z", -1, "CN=a\\C2\\A0z,O=Firm"},
    {V_ASN1_UTF8STRING, "a\xe2\x80\x8bz", -1, "CN=a\\E2\\80\\8Bz,O=Firm"},
};

START_TEST(text_of_a_subject_can_be_pasted_into_a_clients_file)
{
    X509_NAME *subject = X509_NAME_new();
    ck_assert(
        X509_NAME_add_entry_by_txt(subject, "O", MBSTRING_ASC, (const uint8_t *)"Firm", -1, -1, 0));
    ck_assert(X509_NAME_add_entry_by_txt(subject, "CN", names[_i].type,
                                         (const uint8_t *)names[_i].bytes, names[_i].size, -1, 0));
    char *text = subject_text(subject), line[128];
    ck_assert_str_eq(text, names[_i].text);
    snprintf(line, sizeof line, "subject = \"%s\" # pasted", text);
    write_client("ann", 2, line);

    struct config *config = load_server();
    struct pin pin;
    ck_assert(pin_of_subject(subject, &pin));
    ck_assert(pin_equal(&config->clients[0].credentials.pins[0], &pin));
    config_free(config);
    free(text);
    X509_NAME_free(subject);
}
END_TEST

static const struct {
    const char *a, *b;
    bool same;
} pairs[] = {
    {"CN=Field Laptop,O=Firm", " CN = Field Laptop , O = Firm", true},
    {"CN=Jü", "CN=J\\C3\\BC", true},
    {"CN=a", "2.5.4.3=a", true},
    {"CN=a\\\"", "CN=a\\22", true},
    {"CN=Field Laptop", "CN=ann smith", false},
    {"CN=Field Laptop", "CN=Ann  Smith", false},
    {"CN=a", "CN=a\\ ", false},
    {"CN=a", "CN=a\\00", false},
    {"CN=a,O=b", "O=b,CN=a", false},
    {"CN=a,O=b", "CN=a+O=b", false},
    {"CN=a,O=b", "CN=a\\,O=b", false},
    {"CN=a+O=b,C=DE", "CN=a,O=b+C=DE", false},
};

START_TEST(subjects_match_only_exactly)
{
    struct pin a = pin_of_text(pairs[_i].a), b = pin_of_text(pairs[_i].b);
    ck_assert_int_eq(pin_equal(&a, &b), pairs[_i].same);
}
END_TEST

START_TEST(attributes_that_share_a_place_keep_it)
{
    static const char text[] = "CN=bob+UID=7,OU=Users+L=Here,1.3.6.1.4.1.32473.1=x,DC=firm";
    struct error error;
    X509_NAME *subject = subject_parse(text, &error);
    ck_assert_ptr_nonnull(subject);
    char *written = subject_text(subject);
    ck_assert_str_eq(written, text);
    free(written);
    X509_NAME_free(subject);
}
END_TEST

static const struct {
    const char *line, *cause;
} mistakes[] = {
    {"subject = Field Laptop", "must be like CN="},
    {"subject = CN=Smith, Ann", "\\ before a comma"},
    {"subject = CN=a,", "must be like CN="},
    {"subject = /DC=firm/CN=bob", "-nameopt RFC2253"},
    {"subject = CN=J\\FCrgen", "must be UTF-8"},
};

START_TEST(mistaken_subject_is_named)
{
    config_free(load_server());
    write_client("ann", 2, mistakes[_i].line);
    assert_refused("clients/ann.conf:3: ", mistakes[_i].cause);
}
END_TEST

static const struct {
    const char *ann, *bob;
    const char *cause; /* NULL if the two can be told apart */
} neighbours[] = {
    {"subject = CN=x,O=Firm", "subject = CN = x, O = Firm", "ann and bob have the same 'subject'"},
    {"subject = CN=bob,O=Firm", "", "ann has the common name bob"},
    {"subject = CN=bob,O=Firm", "subject = CN=bob,O=Other", NULL},
    {"subject = CN=bob,CN=Users", "", NULL},
    {"subject = CN=ann,O=Firm", "", NULL},
};

START_TEST(no_certificate_passes_for_two_clients)
{
    config_free(load_server());
    write_client("ann", 2, neighbours[_i].ann);
    write_client("bob", 3, neighbours[_i].bob);
    if (neighbours[_i].cause)
        assert_refused("clients: ", neighbours[_i].cause);
    else
        config_free(load_with("a.conf", NULL, 0));
}
END_TEST

START_TEST(subject_that_has_left_a_broken_file_is_out)
{
    write_client("ann", 2, "subject = CN=Jü");
    struct config *config = load_server();
    write_client("ann", 2, "subject = CN=Jü\nalow = any");
    clients_refresh(config);
    ck_assert_uint_eq(config->client_count, 1);
    write_client("ann", 2, "subject = CN=Other\nalow = any");
    clients_refresh(config);
    ck_assert_uint_eq(config->client_count, 0);
    config_free(config);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, enter, scratch_leave);
    tcase_add_loop_test(tests, text_of_a_subject_can_be_pasted_into_a_clients_file, 0,
                        COUNT_OF(names));
    tcase_add_loop_test(tests, subjects_match_only_exactly, 0, COUNT_OF(pairs));
    tcase_add_test(tests, attributes_that_share_a_place_keep_it);
    tcase_add_loop_test(tests, mistaken_subject_is_named, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, no_certificate_passes_for_two_clients, 0, COUNT_OF(neighbours));
    tcase_add_test(tests, subject_that_has_left_a_broken_file_is_out);
}
