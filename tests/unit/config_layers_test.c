/* The settings of layers, their PEM blocks, and what is said about them. */
#include "config_files.h"

#include "dtlsvpn/config/ini.h"
#include "dtlsvpn/config/layers.h"

#define AES    SUITE_DEFAULT
#define CHACHA SUITE_WITHOUT_AES
#define SHARED "ECDHE-PSK-CAMELLIA256-SHA384"
#define SECRET HEX_60 "5ec2"

#define SERVER  "format = 1\nrole = server\nnetwork = 10.77.0.0/16\n"
#define PROFILE "format = 1\nrole = client\nendpoint = vpn.example.org.\n"
#define THREE   "suites = " AES ", " SHARED ", " CHACHA "\n"
#define PINNED                                                                                     \
    PROFILE THREE "server-key = " PIN "\nlayer2-psk = " SECRET "\n"                                \
                  "layer3-server-key = " HEX_60 "0003\n"

/* Writes a.conf with so many new keys, and returns the last. */
static struct pem write_layers(const char *lines, size_t keys)
{
    char blocks[LAYERS_MAX * sizeof(struct pem)] = "", *end = blocks;
    struct pem pem = {""};
    for (size_t i = 0; i < keys; i++) {
        pem = new_pem();
        end = stpcpy(end, pem.text);
    }
    write_file("a.conf", "%s\n%s", lines, blocks);
    write_file("other.pem", "%s", new_pem().text);
    mkdir("clients", 0700);
    return pem;
}

static struct config *load(const char *lines, size_t keys)
{
    write_layers(lines, keys);
    return load_with("a.conf", NULL, 0);
}

static void assert_identity(const struct layer *layer, const struct pem *expected)
{
    char *pem = identity_to_pem(&layer->identity);
    ck_assert_str_eq(pem, expected->text);
    identity_free_pem(pem);
}

/* Settings */

START_TEST(file_without_suites_has_one_layer_and_may_hold_more_blocks)
{
    struct config *config = load(SERVER, 2);
    ck_assert_uint_eq(config->layer_count, 1);
    ck_assert(!config->layers[0].suite && !config->layers[0].group);
    config_free(config);
}
END_TEST

START_TEST(each_layers_settings_reach_that_layer)
{
    struct pem last = write_layers(PINNED "layer1-group = p-256\nLayer2-Group = X448", 2);
    struct config *config = load_with("a.conf", NULL, 0);
    ck_assert_uint_eq(config->layer_count, 3);
    ck_assert_str_eq(config->layers[1].suite->name, SHARED);
    ck_assert_str_eq(config->layers[0].group->name, "P-256");
    ck_assert_str_eq(config->layers[1].group->name, "X448");
    ck_assert_str_eq(config->layers[2].group->name, "X25519");
    ck_assert_str_eq(pin_text(&config->server.pins[1]).text, "sha256:" SECRET);
    ck_assert_str_eq(pin_text(&config->server.pins[2]).text, "sha256:" HEX_60 "0003");
    ck_assert_ptr_null(config->layers[1].identity.key);
    assert_identity(&config->layers[2], &last);
    config_free(config);
}
END_TEST

START_TEST(override_replaces_either_spelling_of_layer_1)
{
    write_layers(PINNED "group = X448", 2);
    struct config *config = load_with("a.conf", (const char *[]){"layer1-group=P-384"}, 1);
    ck_assert_str_eq(config->layers[0].group->name, "P-384");
    config_free(config);
}
END_TEST

static const struct {
    const char *lines, *place, *cause;
} mistakes[] = {
    {SERVER "suites = " AES " ECDHE-ECDSA-NULL-SHA", "a.conf:4:", "does not encrypt"},
    {SERVER "suites = aecdh-aes128-sha", "a.conf:4:", "anonymous"},
    {SERVER "suites = " AES "\nsuites = " AES, "a.conf:5:", "repeats the suite of layer 1"},
    {SERVER "suites = AES128-CCM8", "a.conf:4:", "CCM_8 suite cannot be outermost"},
    {SERVER "suites = " SHARED, "a.conf:4:", "pre-shared key cannot be outermost"},
    {SERVER "suites = dhe-rsa-aes128-sha25", "a.conf:4:", "nearest is DHE-RSA-AES128-SHA256"},
    {SERVER THREE "suites = AES128-CCM AES256-CCM", "a.conf:5:", "the limit is 4 layers"},
    {SERVER THREE "cipher = aes", "a.conf:5:", "must be auto"},
    {SERVER "group = X448", "a.conf:4:", "'suites' is missing"},
    {SERVER THREE "layer2-group = ffdhe3072", "a.conf:5:", "one of: X25519 X448"},
    {SERVER "suites = AES128-CCM\ngroup = X448", "a.conf:5:", "has no group"},
    {SERVER THREE "group = X448\nlayer1-group = X448", "a.conf:6:", "set twice"},
    {SERVER THREE "layer4-key = k", "a.conf:5:", "there is no layer 4"},
    {SERVER THREE "layer5-key = k", "a.conf:5:", "numbered from 1 to 4"},
    {SERVER THREE "layer0-key = k", "a.conf:5:", "numbered from 1 to 4"},
    {SERVER THREE "layer2-mtu = 1300", "a.conf:5:", "the nearest is 'mtu'"},
    {SERVER THREE "layer2-gruop = X448", "a.conf:5:", "the nearest is 'layer2-group'"},
    {SERVER THREE "layer2-ca = other.pem", "a.conf:5:", "uses a pre-shared key"},
    {SERVER THREE "layer3-ca = absent.pem", "a.conf:5:", "absent.pem: No such file"},
    {SERVER THREE "layer3-ca = /dev/null", "a.conf:5:", "no CERTIFICATE block"},
    {SERVER "suites = " AES " AES128-CCM", "a.conf:2", "layer 2: AES128-CCM needs a key for RSA"},
    {PROFILE THREE "server-key = " PIN, "a.conf:1:", "'layer3-server-key' is missing"},
    {PINNED "psk = " SECRET, "a.conf:8:", "uses no pre-shared key"},
    {PINNED "layer3-ca = other.pem", "a.conf:7:", "its 'ca' vouches"},
    {PINNED "server-name = a.example", "a.conf:8:", "it has no 'ca'"},
    {PROFILE "ca = other.pem\nserver-name = a.example:1", "a.conf:5:", "without a port"},
};

START_TEST(mistake_is_named_with_its_line)
{
    write_layers(mistakes[_i].lines, 2);
    assert_refused(mistakes[_i].place, mistakes[_i].cause);
}
END_TEST

static const char *const bad_secrets[] = {"layer2-psk=" SECRET "0", "layer2-psk=sha256:" SECRET,
                                          "layer2-pks=" SECRET, "layer4-psk=" SECRET};

START_TEST(mistake_does_not_show_a_psk)
{
    write_layers(PINNED, 2);
    struct error error;
    ck_assert_ptr_null(config_load("a.conf", &bad_secrets[_i], 1, &error));
    assert_mentions(error.message, "--set layer");
    ck_assert_ptr_null(strstr(error.message, HEX_60));
}
END_TEST

static const struct {
    const char *lines;
    size_t keys;
    unsigned mtu;
} mtus[] = {
    {SERVER, 1, 1400},
    {SERVER "suites = " AES " " CHACHA, 2, 1452 - 4 - 46 - 29},
    {SERVER THREE, 2, 1452 - 4 - 46 - 93 - 29},
    {SERVER THREE "suites = PSK-AES128-CCM", 2, 1280},
    {SERVER THREE "mtu = 1500", 2, 1500},
};

START_TEST(default_mtu_leaves_room_for_the_layers)
{
    struct config *config = load(mtus[_i].lines, mtus[_i].keys);
    ck_assert_uint_eq(config->mtu, mtus[_i].mtu);
    config_free(config);
}
END_TEST

/* PEM blocks */

START_TEST(layer_with_separate_files_takes_no_block)
{
    struct pem only = write_layers(SERVER THREE "certificate = other.pem\nkey = other.pem", 1);
    struct config *config = load_with("a.conf", NULL, 0);
    assert_identity(&config->layers[2], &only);
    config_free(config);
}
END_TEST

START_TEST(missing_or_spare_block_is_refused)
{
    write_layers(SERVER THREE, 1);
    assert_refused("a.conf:1:", "no CERTIFICATE block for layer 3");
    write_layers(SERVER THREE, 3);
    assert_refused("a.conf:", "no layer takes this CERTIFICATE block");
    write_layers(SERVER THREE "key = other.pem", 2);
    assert_refused("a.conf:", "no layer takes this PRIVATE KEY block");
}
END_TEST

START_TEST(block_marked_for_another_layer_is_refused)
{
    write_layers(SERVER THREE "certificate = other.pem\nkey = other.pem\n" INI_LAYER_MARK "1", 1);
    assert_refused("a.conf:8:", "marked for layer 1, but stands in the place of layer 3's");
    write_file("a.conf", SERVER "suites =\n%s" INI_LAYER_MARK "2\n%s", new_pem().text,
               new_pem().text);
    assert_refused("a.conf:", "no layer takes this CERTIFICATE block");
}
END_TEST

/* Authorities */

START_TEST(profile_with_a_ca_checks_the_endpoints_name_unless_told_another)
{
    struct config *config = load(PROFILE "suites = " AES " " CHACHA "\nca = other.pem\n"
                                         "layer2-ca = other.pem\nlayer2-server-name = 2001:db8::1",
                                 2);
    ck_assert_str_eq(config->layers[0].server_name, "vpn.example.org");
    ck_assert_str_eq(config->layers[1].server_name, "2001:db8::1");
    assert_mentions(config->layers[1].authorities, "BEGIN CERTIFICATE");
    ck_assert_ptr_null(strstr(config->layers[1].authorities, "PRIVATE"));
    config_free(config);
}
END_TEST

START_TEST(server_with_a_ca_knows_a_client_by_name)
{
    write_layers(SERVER THREE "layer3-ca = other.pem", 2);
    const char *record = "format = 1\naddress = 10.77.0.2\npublic-key = " PIN "\n";
    write_file("clients/laptop.conf", "%slayer2-psk = " SECRET, record);
    struct config *config = load_with("a.conf", NULL, 0);
    struct pin name;
    ck_assert(pin_of_name("laptop", &name));
    ck_assert(pin_equal(&config->clients[0].credentials.pins[2], &name));
    ck_assert_str_eq(pin_text(&config->clients[0].credentials.pins[1]).text, "sha256:" SECRET);
    config_free(config);

    write_file("clients/laptop.conf", "%s", record);
    assert_refused("clients/laptop.conf:1:", "'layer2-psk' is missing");
    write_file("clients/laptop.conf", "%slayer3-public-key = " PIN, record);
    assert_refused("clients/laptop.conf:4:", "its 'ca' vouches");
}
END_TEST

/* Notes */

static const struct {
    const char *lines;
    size_t keys;
    const char *note; /* NULL for none */
} notes[] = {
    {SERVER "suites = " AES, 1, NULL},
    {SERVER "suites = " CHACHA " DHE-PSK-AES256-GCM-SHA384", 1, "all layers run on OpenSSL"},
#ifdef HAVE_GNUTLS
    {SERVER "suites = gnutls:" CHACHA " DHE-PSK-AES256-GCM-SHA384", 1, NULL},
#endif
    {SERVER "suites = " AES " DHE-PSK-AES256-CCM", 1, "all layers use AES for encryption"},
    {SERVER "suites = " AES " DHE-PSK-ARIA256-GCM-SHA384", 1, "all layers use GMAC for integrity"},
    {SERVER "suites = " CHACHA " PSK-AES256-GCM-SHA384", 1, "layer 2 has no forward secrecy"},
    {SERVER THREE "certificate = a.conf\nkey = a.conf", 1,
     "a key is used twice: for this server in layer 1, and for this server in layer 3"},
    {PROFILE "suites = " AES " " CHACHA "\nserver-key = " PIN "\nlayer2-server-key = " PIN, 2,
     "a key is used twice: for the server in layer 1, and for the server in layer 2"},
};

START_TEST(weakness_is_noted)
{
    struct config *config = load(notes[_i].lines, notes[_i].keys);
    char text[4096] = "";
    struct error error;
    FILE *out = fmemopen(text, sizeof text, "w");
    ck_assert(layers_print(config, out, &error));
    ck_assert_int_eq(fclose(out), 0);
    if (notes[_i].note)
        assert_mentions(text, notes[_i].note);
    else
        ck_assert_ptr_null(strstr(text, "Note"));
    config_free(config);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, file_without_suites_has_one_layer_and_may_hold_more_blocks);
    tcase_add_test(tests, each_layers_settings_reach_that_layer);
    tcase_add_test(tests, override_replaces_either_spelling_of_layer_1);
    tcase_add_loop_test(tests, mistake_is_named_with_its_line, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, mistake_does_not_show_a_psk, 0, COUNT_OF(bad_secrets));
    tcase_add_loop_test(tests, default_mtu_leaves_room_for_the_layers, 0, COUNT_OF(mtus));
    tcase_add_test(tests, layer_with_separate_files_takes_no_block);
    tcase_add_test(tests, missing_or_spare_block_is_refused);
    tcase_add_test(tests, block_marked_for_another_layer_is_refused);
    tcase_add_test(tests, profile_with_a_ca_checks_the_endpoints_name_unless_told_another);
    tcase_add_test(tests, server_with_a_ca_knows_a_client_by_name);
    tcase_add_loop_test(tests, weakness_is_noted, 0, COUNT_OF(notes));
}
