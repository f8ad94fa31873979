/* Reading profiles and servers' folders, right and wrong. */
#include "config_files.h"

#include "dtlsvpn/config/clients.h"

#define PROFILE "format = 1\nrole = client\nendpoint = vpn.example.org\nserver-key = " PIN "\n"
#define SERVER  "format = 1\nrole = server\nnetwork = 10.77.0.0/16 fd00:77::/64\n"
#define RECORD  "format = 1\npublic-key = " PIN "\n"

enum { TEXT_MAX = 32768 };

static char *key_block(struct pem *pem)
{
    return strstr(pem->text, "-----BEGIN PRIVATE KEY");
}

/* Writes a.conf with a new key, beside a clients folder. */
static void write_config(const char *lines)
{
    write_file("a.conf", "%s\n%s", lines, new_pem().text);
    mkdir("clients", 0700);
}

static void write_client(const char *name, unsigned key, const char *lines)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "clients/%s.conf", name);
    write_file(path, "format = 1\npublic-key = " HEX_60 "%04x\n%s\n", key, lines);
}

static struct config *load(const char *lines)
{
    write_config(lines);
    return load_with("a.conf", NULL, 0);
}

static void assert_prefixes(const struct prefix_list *list, const char *expected)
{
    char text[256] = "";
    for (size_t i = 0, size = 0; i < list->count && size < sizeof text; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%s", i > 0 ? " " : "",
                                 prefix_text(&list->items[i]).text);
    ck_assert_str_eq(text, expected);
}

/* Settings */

START_TEST(profile_has_the_documented_defaults)
{
    struct config *config = load(PROFILE);
    ck_assert_int_eq(config->role, ROLE_CLIENT);
    ck_assert_uint_eq(config->endpoints[0].port, 4433);
    ck_assert_str_eq(config->interface, "");
    ck_assert_int_eq(config->cipher, CONFIG_CIPHER_AUTO);
    ck_assert_uint_eq(config->keepalive, 25 * SECOND);
    ck_assert_uint_eq(config->peer_timeout, 120 * SECOND);
    ck_assert_uint_eq(config->renew_keys, HOUR);
    ck_assert_int_eq(config->multipath, MULTIPATH_FAILOVER);
    ck_assert(config->tun_offload && config->udp_gso && config->udp_gro);
    config_free(config);
}
END_TEST

START_TEST(every_profile_setting_reaches_its_field)
{
    struct config *config =
        load(PROFILE "endpoint = [2001:db8::1]:443, 192.0.2.1\ninterface = work0\n"
                     "cipher = ChaCha20\nkeepalive = 1.5 s\npeer-timeout = 2m\nrenew-keys = 1d\n"
                     "udp-gso = off\nprefer = eth* wl[a-z]*\nexclude = x\nmetered = \"m\"\n"
                     "unmetered = u\nmultipath = Redundant");
    ck_assert_uint_eq(config->endpoint_count, 3);
    ck_assert_str_eq(config->endpoints[1].host, "2001:db8::1");
    ck_assert_uint_eq(config->endpoints[1].port, 443);
    ck_assert_str_eq(config->interface, "work0");
    ck_assert_int_eq(config->cipher, CONFIG_CIPHER_CHACHA20);
    ck_assert_uint_eq(config->keepalive, 1500 * MILLISECOND);
    ck_assert_uint_eq(config->peer_timeout, 2 * MINUTE);
    ck_assert_uint_eq(config->renew_keys, 24 * HOUR);
    ck_assert(config->tun_offload && !config->udp_gso && config->udp_gro);
    ck_assert_str_eq(config->prefer.items[1], "wl[a-z]*");
    ck_assert_str_eq(config->exclude.items[0], "x");
    ck_assert_str_eq(config->metered.items[0], "m");
    ck_assert_str_eq(config->unmetered.items[0], "u");
    ck_assert_int_eq(config->multipath, MULTIPATH_REDUNDANT);
    config_free(config);
}
END_TEST

START_TEST(server_defaults_follow_its_other_settings)
{
    struct config *config = load(SERVER "endpoint = a:443 b:53\nkeepalive = 1m\n"
                                        "route = 192.168.1.0/24, 192.0.2.7 192.168.1.0/24");
    ck_assert_uint_eq(config->listen_port, 443);
    ck_assert_uint_eq(config->peer_timeout, 4 * MINUTE);
    ck_assert_uint_eq(config->mtu, 1400);
    assert_prefixes(&config->addresses, "10.77.0.1/16 fd00:77::1/64");
    assert_prefixes(&config->routes, "192.168.1.0/24 192.0.2.7/32");
    config_free(config);
}
END_TEST

static const struct mistake {
    const char *lines, *place, *cause;
} mistakes[] = {
    {"role = client", "a.conf:1: ", "'format = 1' is missing"},
    {"\nformat = 2\n[future]", "a.conf:2: ", "upgrade"},
    {"format = one", "a.conf:1: ", "must be 1"},
    {"format = 1", "a.conf:1: ", "'role = server' or"},
    {"format = 1\nrole = peer", "a.conf:2: ", "server or client"},
    {"format = 1\nrole = client\nendpoint = a", "a.conf:1: ", "'server-key' is missing"},
    {"format = 1\nrole = server", "a.conf:1: ", "'network' is missing"},
    {"format = 1\nrole = client\nendpoint = a\nserver-key = ab", "a.conf:4: ", "64 hexadecimal"},
    {RECORD, "a.conf:1: ", "record of a client"},
    {PROFILE "[Peer]", "a.conf:5: ", "no [sections]"},
    {PROFILE "keepalive", "a.conf:5: ", "key = value"},
    {PROFILE "= 5", "a.conf:5: ", "key = value"},
    {PROFILE "keep_alive = 5s", "a.conf:5: ", "the nearest is 'keepalive'"},
    {PROFILE "mtu = 1400", "a.conf:5: ", "belongs in server.conf"},
    {PROFILE "cipher = aes\nCipher = aes", "a.conf:6: ", "twice, first on line 5"},
    {PROFILE "cipher = # none", "a.conf:5: ", "needs a value"},
    {PROFILE "cipher = des", "a.conf:5: ", "auto, aes or chacha20"},
    {PROFILE "udp-gro = maybe", "a.conf:5: ", "on or off"},
    {PROFILE "multipath = bonded", "a.conf:5: ", "failover, bond or redundant"},
    {PROFILE "keepalive = 25", "a.conf:5: ", "with a unit"},
    {PROFILE "keepalive = -1s", "a.conf:5: ", "with a unit"},
    {PROFILE "keepalive = 0x10s", "a.conf:5: ", "with a unit"},
    {PROFILE "keepalive = 99ms", "a.conf:5: ", "from 100ms to 1h"},
    {PROFILE "keepalive = 61m", "a.conf:5: ", "from 100ms to 1h"},
    {PROFILE "peer-timeout = 30s\nkeepalive = 30s", "a.conf:5: ", "longer than keepalive"},
    {PROFILE "renew-keys = 999ms", "a.conf:5: ", "at least 1s"},
    {PROFILE "renew-keys = 99999999999999999999h", "a.conf:5: ", "at most"},
    {PROFILE "interface = sixteen-letters0", "a.conf:5: ", "at most 15"},
    {PROFILE "endpoint = 2001:db8::1", "a.conf:5: ", "[2001:db8::1]"},
    {PROFILE "endpoint = [::1]443", "a.conf:5: ", "[2001:db8::1]"},
    {PROFILE "endpoint = [a]", "a.conf:5: ", "IPv6 address"},
    {PROFILE "endpoint = a:65536", "a.conf:5: ", "1 to 65535"},
    {PROFILE "endpoint = 192.0.2.256", "a.conf:5: ", "not an IPv4 address"},
    {PROFILE "endpoint = a/b", "a.conf:5: ", "HOST:PORT"},
    {PROFILE "endpoint = a b c d e f g h", "a.conf:5: ", "the limit is 8"},
    {PROFILE "prefer = a b c d e f g h i j k l m n o p q", "a.conf:5: ", "the limit is 16"},
    {PROFILE "exclude = \u201cusb0\u201d", "a.conf:5: ", "name or a pattern"},
    {PROFILE "key = lost.pem", "a.conf:5: ", "lost.pem: No such file"},
    {SERVER "mtu = 1279", "a.conf:4: ", "from 1280 to 9000"},
    {SERVER "listen = 0", "a.conf:4: ", "1 to 65535"},
    {SERVER "route = 0.0.0.0/0", "a.conf:4: ", "default route"},
    {SERVER "route = ::/0", "a.conf:4: ", "default route"},
    {SERVER "route = 192.168.1.1/24", "a.conf:4: ", "the network is 192.168.1.0/24"},
    {SERVER "network = 10.0.0.0/8", "a.conf:4: ", "overlaps the network 10.77.0.0/16"},
    {SERVER "network = 10.1.0.0/31", "a.conf:4: ", "/30 or wider"},
    {SERVER "clients = lost", "lost: ", "clients folder"},
};

START_TEST(mistake_is_named_with_its_line)
{
    write_config(mistakes[_i].lines);
    assert_refused(mistakes[_i].place, mistakes[_i].cause);
}
END_TEST

START_TEST(overrides_replace_scalars_and_whole_lists)
{
    write_config(PROFILE "keepalive = 5s\nprefer = eth0\nexclude = x");
    const char *overrides[] = {"endpoint=a", "KeepAlive = 1s", "endpoint=b,c", "prefer="};
    struct config *config = load_with("a.conf", overrides, COUNT_OF(overrides));
    ck_assert_uint_eq(config->endpoint_count, 3);
    ck_assert_str_eq(config->endpoints[0].host, "a");
    ck_assert_uint_eq(config->keepalive, SECOND);
    ck_assert_uint_eq(config->prefer.count, 0);
    ck_assert_uint_eq(config->exclude.count, 1);
    config_free(config);
}
END_TEST

START_TEST(bad_override_is_named)
{
    write_config(PROFILE);
    assert_refused_with((const char *[]){"cipher"}, 1, "--set cipher: ", "KEY=VALUE");
    assert_refused_with((const char *[]){"cypher=aes"}, 1, "--set cypher=aes: ", "'cipher'");
    assert_refused_with((const char *[]){"format=2"}, 1, "--set format=2: ", "only the file");
    assert_refused_with((const char *[]){"udp-gso=on", "udp-gso=off"}, 2,
                        "--set udp-gso=off: ", "twice");
}
END_TEST

/* Files as people save them */

static const struct saving {
    const char *start, *indent, *ending;
    const char *unit; /* each byte's place among zeros, for UTF-16 */
} savings[] = {
    {"", "", "\r\n", "x"},           {"", "", "\r", "x"},
    {"", "", "\r\r\n", "x"},         {"", "", "\n\n", "x"},
    {"", " \t ", " \t\n", "x"},      {"", "\xc2\xa0\xc2\xa0", "\n", "x"},
    {"\xef\xbb\xbf", "", "\n", "x"}, {"\xff\xfe", "", "\r\n", "x0"},
    {"\xfe\xff", "", "\n", "0x"},    {"\xff\xfe", "  ", "\r\n", "x0"},
};

static void put_encoded(const char *text, const char *unit, FILE *file)
{
    for (; *text != '\0'; text++) {
        for (const char *place = unit; *place != '\0'; place++)
            fputc(*place == 'x' ? *text : 0, file);
    }
}

/* Leaves out the last line's ending. */
static void save_as(const struct saving *saving, char *text)
{
    FILE *file = fopen("a.conf", "w");
    ck_assert_ptr_nonnull(file);
    fputs(saving->start, file);
    for (const char *line; (line = strsep(&text, "\n")) && text;) {
        put_encoded(saving->indent, saving->unit, file);
        put_encoded(line, saving->unit, file);
        put_encoded(*text != '\0' ? saving->ending : "", saving->unit, file);
    }
    ck_assert_int_eq(fclose(file), 0);
}

START_TEST(profile_reads_the_same_however_it_was_saved)
{
    struct pem pem = new_pem();
    char text[TEXT_MAX];
    snprintf(text, sizeof text, PROFILE "KEEPALIVE=7s # why\n; note\nPrefer = a ; b\n%s", pem.text);
    save_as(&savings[_i], text);

    struct config *config = load_with("a.conf", NULL, 0);
    ck_assert_str_eq(config->endpoints[0].host, "vpn.example.org");
    ck_assert_mem_eq(pin_text(&config->server.pins[0]).text, PIN, sizeof PIN);
    ck_assert_uint_eq(config->keepalive, 7 * SECOND);
    ck_assert_uint_eq(config->prefer.count, 1);
    char *read_back = identity_to_pem(&config->layers[0].identity);
    ck_assert_str_eq(read_back, pem.text);
    identity_free_pem(read_back);
    config_free(config);
}
END_TEST

START_TEST(utf16_names_a_file_beyond_ascii)
{
    write_file("\u00e9\u20ac\U0001f511", "%s", new_pem().text);
    static const char name[] = "\xe9\x00\xac\x20\x3d\xd8\x11\xdd\n";
    FILE *file = fopen("a.conf", "w");
    ck_assert_ptr_nonnull(file);
    fputs("\xff\xfe", file);
    put_encoded(PROFILE "key = ", "x0", file);
    fwrite(name, 1, sizeof name, file);
    put_encoded("certificate = ", "x0", file);
    fwrite(name, 1, sizeof name, file);
    fclose(file);
    config_free(load_with("a.conf", NULL, 0));
}
END_TEST

START_TEST(another_encoding_is_refused_by_name)
{
    write_config(PROFILE "# B\xfcro");
    assert_refused("a.conf:5: ", "save it as UTF-8");
    char text[] = PROFILE;
    save_as(&(struct saving){"", "", "\r\n", "x0"}, text);
    assert_refused("a.conf:1: ", "UTF-16 with a byte order mark");
}
END_TEST

static void write_routes(unsigned count)
{
    char text[TEXT_MAX];
    size_t size = (size_t)snprintf(text, sizeof text, SERVER "# %0400d = x\nroute =%300s", 0, "");
    for (unsigned i = 0; i < count; i++)
        size +=
            (size_t)snprintf(text + size, sizeof text - size, "11.%u.%u.0/24, ", i / 256, i % 256);
    write_config(text);
}

START_TEST(long_line_is_read_to_its_end)
{
    write_routes(ROUTES_MAX);
    struct config *config = load_with("a.conf", NULL, 0);
    ck_assert_uint_eq(config->routes.count, ROUTES_MAX);
    config_free(config);

    write_client("laptop", 1, "address = 10.77.0.2\nroute = 12.0.0.0/8");
    assert_refused("clients/laptop.conf:4: ", "the limit is 1024");
    write_routes(ROUTES_MAX + 1);
    assert_refused("a.conf:5: route = 11.4.0.0/24: ", "the limit is 1024");
}
END_TEST

START_TEST(file_that_is_not_text_is_refused)
{
    assert_refused("a.conf: ", "No such file");
    write_file("a.conf", PROFILE "cipher = aes%c\n", 0);
    assert_refused("a.conf:5: ", "zero byte");
    write_file("a.conf", PROFILE "%*s", CONFIG_FILE_MAX, "");
    assert_refused("a.conf: ", "too large");
}
END_TEST

/* Keys */

START_TEST(separate_pem_files_are_relative_to_the_file)
{
    struct pem pem = new_pem();
    ck_assert_int_eq(mkdir("etc", 0700), 0);
    ck_assert_int_eq(mkdir("etc/clients", 0700), 0);
    write_file("etc/my #1.pem", "Bag Attributes\n%s", key_block(&pem));
    *key_block(&pem) = '\0';
    write_file("etc/c.pem", "%s", pem.text);
    write_file("etc/a.conf", SERVER "certificate = c.pem\nkey = \"my #1.pem\"\n");
    struct config *config = load_with("etc/a.conf", NULL, 0);
    ck_assert_str_eq(config->clients_directory, "etc/clients");
    config_free(config);
}
END_TEST

START_TEST(damaged_pem_is_named_with_its_line)
{
    struct pem pem = new_pem(), other = new_pem();
    char *key = key_block(&pem);
    int certificate_size = (int)(key - pem.text);

    write_file("a.conf", PROFILE);
    assert_refused("a.conf:1: ", "no CERTIFICATE");
    write_file("a.conf", PROFILE "%.*s", certificate_size, pem.text);
    assert_refused("a.conf:1: ", "no PRIVATE KEY");
    write_file("a.conf", PROFILE "%.100s\n%s", pem.text, key);
    assert_refused("a.conf:5: ", "no END line");
    write_file("a.conf", PROFILE "%.40s%s", pem.text, pem.text + 44);
    assert_refused("a.conf:5: ", "CERTIFICATE block");
    write_file("a.conf", PROFILE "\n%s%s", key_block(&other), pem.text);
    assert_refused("a.conf:6: ", "does not belong");

    char *in_private_half = strchr(key, '\n') + 60;
    *in_private_half = *in_private_half == 'A' ? 'B' : 'A';
    write_file("a.conf", PROFILE "%s%.*s", key, certificate_size, pem.text);
    assert_refused("a.conf:5: ", "PRIVATE KEY block is damaged");
}
END_TEST

START_TEST(key_that_lost_its_first_line_is_not_quoted)
{
    struct pem pem = new_pem();
    write_file("a.conf", PROFILE "%s", strchr(key_block(&pem), '\n') + 1);
    struct error error;
    ck_assert_ptr_null(config_load("a.conf", NULL, 0, &error));
    ck_assert_str_eq(error.message,
                     "a.conf:5: neither 'key = value', a comment, nor inside a PEM block");
}
END_TEST

/* Clients */

START_TEST(clients_are_sorted_and_stray_files_ignored)
{
    write_config(SERVER "route = 192.168.1.0/24");
    write_client("a-b", 1, "address = 10.77.0.3/16");
    write_client("a", 2,
                 "address = 10.77.0.2 fd00:77::2\nsubnet = 192.168.2.0/24\n"
                 "route = 192.168.1.0/24 192.168.3.0/24");
    const char *strays[] = {"clients/a.conf~",    "clients/.a.conf",       "clients/#a.conf#",
                            "clients/a.conf.bak", "clients/a - Copy.conf", "clients/README"};
    for (size_t i = 0; i < COUNT_OF(strays); i++)
        write_file(strays[i], "nonsense");
    ck_assert_int_eq(mkfifo("clients/pipe.conf", 0600), 0);

    struct config *config = load_with("a.conf", NULL, 0);
    ck_assert_uint_eq(config->client_count, 2);
    ck_assert_str_eq(config->clients[0].name, "a");
    ck_assert_uint_eq(config->clients[0].credentials.pins[0].bytes[31], 2);
    assert_prefixes(&config->clients[0].addresses, "10.77.0.2/16 fd00:77::2/64");
    assert_prefixes(&config->clients[0].subnets, "192.168.2.0/24");
    assert_prefixes(&config->clients[0].routes, "192.168.3.0/24");
    ck_assert_str_eq(config->clients[1].name, "a-b");
    config_free(config);
}
END_TEST

static const struct mistake client_mistakes[] = {
    {"", "clients/b.conf:1: ", "'address' is missing"},
    {"role = client", "clients/b.conf:3: ", "not in a file in the server's clients folder"},
    {"address = 10.78.0.3", "clients/b.conf:3: ", "none of the server's networks"},
    {"address = 10.77.0.1", "clients/b.conf:3: ", "the server's own"},
    {"address = 10.77.0.0", "clients/b.conf:3: ", "reserved"},
    {"address = 10.77.255.255", "clients/b.conf:3: ", "reserved"},
    {"address = 10.77.0.3/24", "clients/b.conf:3: ", "is a /16"},
    {"address = 10.77.0.3 10.77.0.3", "clients/b.conf:3: ", "twice"},
    {"address = fd00:77::3\naddress = 10.77.0.2", "clients/b.conf:4: ", "belongs to the client a"},
    {"address = 10.77.0.3\nsubnet = 10.77.9.0/24", "clients/b.conf:4: ", "the tunnel's network"},
    {"address = 10.77.0.3\nsubnet = 11.0.0.0/8 11.1.0.0/16", "clients/b.conf:4: ", "11.0.0.0/8"},
    {"address = 10.77.0.3\nsubnet = 172.16.9.0/24", "clients/b.conf:4: ", "of the client a"},
    {"address = 10.77.0.3\nsubnet = 11.0.0.0/8\nroute = 11.1.0.0/16",
     "clients/b.conf:5: ", "behind this client itself"},
};

START_TEST(mistake_of_a_client_is_named_with_its_line)
{
    write_config(SERVER);
    write_client("a", 1, "address = 10.77.0.2\nsubnet = 172.16.0.0/16");
    write_client("b", 2, client_mistakes[_i].lines);
    assert_refused(client_mistakes[_i].place, client_mistakes[_i].cause);
}
END_TEST

START_TEST(two_clients_cannot_share_a_key)
{
    write_config(SERVER);
    write_client("a", 7, "address = 10.77.0.2");
    write_client("b", 1, "address = 10.77.0.3");
    write_client("c", 7, "address = 10.77.0.4");
    assert_refused("clients/c.conf:2: ", "the client a has the same public key");
}
END_TEST

START_TEST(new_client_gets_the_one_free_address_among_ten_thousand)
{
    enum { CLIENTS = 10000, GAP = 30 * 256 + 255 };
    write_config(SERVER);
    for (unsigned host = 2; host <= CLIENTS + 2; host++) {
        char name[16], lines[64];
        snprintf(name, sizeof name, "c%u", host);
        snprintf(lines, sizeof lines, "address = 10.77.%u.%u", host / 256, host % 256);
        if (host != GAP)
            write_client(name, host, lines);
    }
    struct config *config = load_with("a.conf", NULL, 0);
    ck_assert_uint_eq(config->client_count, CLIENTS);

    struct ini ini = {0};
    struct error error;
    ck_assert(ini_add(&ini, "format", INI_FORMAT, &error));
    ck_assert(ini_add(&ini, "public-key", PIN, &error));
    struct config_client client = {0};
    ck_assert_msg(clients_prepare_new(config, "new", &ini, &client, &error), "%s", error.message);
    clients_release(&client);
    const struct entry *first = ini_find(&ini, "address", NULL);
    ck_assert_str_eq(first->value, "10.77.30.255");
    ck_assert_str_eq(ini_find(&ini, "address", first)->value, "fd00:77::2");
    ini_free(&ini);
    config_free(config);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, profile_has_the_documented_defaults);
    tcase_add_test(tests, every_profile_setting_reaches_its_field);
    tcase_add_test(tests, server_defaults_follow_its_other_settings);
    tcase_add_loop_test(tests, mistake_is_named_with_its_line, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, overrides_replace_scalars_and_whole_lists);
    tcase_add_test(tests, bad_override_is_named);
    tcase_add_loop_test(tests, profile_reads_the_same_however_it_was_saved, 0, COUNT_OF(savings));
    tcase_add_test(tests, utf16_names_a_file_beyond_ascii);
    tcase_add_test(tests, another_encoding_is_refused_by_name);
    tcase_add_test(tests, long_line_is_read_to_its_end);
    tcase_add_test(tests, file_that_is_not_text_is_refused);
    tcase_add_test(tests, separate_pem_files_are_relative_to_the_file);
    tcase_add_test(tests, damaged_pem_is_named_with_its_line);
    tcase_add_test(tests, key_that_lost_its_first_line_is_not_quoted);
    tcase_add_test(tests, clients_are_sorted_and_stray_files_ignored);
    tcase_add_loop_test(tests, mistake_of_a_client_is_named_with_its_line, 0,
                        COUNT_OF(client_mistakes));
    tcase_add_test(tests, two_clients_cannot_share_a_key);
    tcase_add_test(tests, new_client_gets_the_one_free_address_among_ten_thousand);
}
