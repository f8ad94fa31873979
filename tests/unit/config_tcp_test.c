/* The settings of TCP as a path, right and wrong, and that no message shows a proxy's password. */
#include "config_files.h"

#include "daemon/supervisor/restart_needed.h"

/* The lines under test begin at line 4. */
static void write_profile(const char *lines)
{
    write_file("a.conf", "format = 1\nrole = client\nserver-key = " PIN "\n%s\n%s%s", lines,
               strstr(lines, "endpoint") ? "" : "endpoint = vpn.example.org\n", new_pem().text);
}

static void write_server(const char *lines)
{
    mkdir("clients", 0700);
    write_file("a.conf", "format = 1\nrole = server\nnetwork = 10.77.0.0/16\n%s\n%s", lines,
               new_pem().text);
}

static struct config *load_profile(const char *lines)
{
    write_profile(lines);
    return load_with("a.conf", NULL, 0);
}

static const struct proxy {
    const char *value, *host;
    uint16_t port;
    const char *credentials;
} proxies[] = {
    {"http://proxy.example.org:3128", "proxy.example.org", 3128, ""},
    {"proxy:8080", "proxy", 8080, ""},
    {"HTTP://Proxy:80/", "Proxy", 80, ""},
    {"'http://192.0.2.1:3128/'  # ask ann@example.org", "192.0.2.1", 3128, ""},
    {"http://[2001:db8::1]:3128/", "2001:db8::1", 3128, ""},
    {"ann:Pw@[2001:db8::1]:3128", "2001:db8::1", 3128, "ann:Pw"},
    {"http://ann:@proxy:3128", "proxy", 3128, "ann:"},
    {"http://ann@example.org:a@b:c#d;e/f=g,h?@proxy:3128", "proxy", 3128,
     "ann@example.org:a@b:c#d;e/f=g,h?"},
    {"ann:a://b@proxy:3128", "proxy", 3128, "ann:a://b"},
    {"\"http://ann:a #b ;c@proxy:3128\" ; at work", "proxy", 3128, "ann:a #b ;c"},
    {"http://CORP\\ann:it's@proxy:3128", "proxy", 3128, "CORP\\ann:it's"},
    {"http://CORP%5cann:%40%3A%20%25%C3%a9@proxy:3128", "proxy", 3128, "CORP\\ann:@: %é"},
    {"http://ann:%2540@proxy:3128", "proxy", 3128, "ann:%40"},
    {"http://ann:5%z%4%@proxy:3128", "proxy", 3128, "ann:5%z%4%"},
    {"Off", "", 0, ""},
};

START_TEST(a_proxy_is_read_as_people_write_it)
{
    char line[128];
    snprintf(line, sizeof line, "Proxy = %s", proxies[_i].value);
    struct config *config = load_profile(line);
    ck_assert_str_eq(config->tcp.proxy.host, proxies[_i].host);
    ck_assert_uint_eq(config->tcp.proxy.port, proxies[_i].port);
    ck_assert_str_eq(config->tcp.proxy_credentials, proxies[_i].credentials);
    config_free(config);
}
END_TEST

/* Every password has the digits 42, which nothing else in a message has. */
static const struct mistake {
    const char *line, *cause;
} mistakes[] = {
    {"transport = tls", "must be auto, udp or tcp"},
    {"transport = udp, tcp", "must be auto, udp or tcp"},
    {"tcp-port = 0", "must be off, or a port"},
    {"tcp-port = 65536", "must be off, or a port"},
    {"tcp-port = on", "must be off, or a port"},
    {"tcp-port = vpn.example.org:443", "must be off, or a port"},
    {"tcp-port = off\ntransport = tcp", "must be a port, since 'transport' is tcp"},
    {"tcp-listen = 8443", "belongs in server.conf"},
    {"sni = 203.0.113.1", "a host name"},
    {"sni = 2001:db8::1", "a host name"},
    {"sni = vpn.example.org:443", "without a port"},
    {"sni = https://vpn.example.org", "a host name"},
    {"sni = *.example.org", "a host name"},
    {"proxy = https://ann:pw42@proxy:3128", "only HTTP proxies"},
    {"proxy = SOCKS5://proxy:1080", "only HTTP proxies"},
    {"proxy = http://ann:pw42@proxy", "the port is missing"},
    {"proxy = http://[2001:db8::1]/", "the port is missing"},
    {"proxy = http://2001:db8::1:3128", "in brackets"},
    {"proxy = http://ann:pw42@proxy:65536", "HOST:PORT"},
    {"proxy = http://ann:pw42@:3128", "HOST:PORT"},
    {"proxy = http://ann:pw42", "HOST:PORT"},
    {"proxy = http://ann:pw42 #1@proxy:3128", "HOST:PORT"},
    {"proxy = http://proxy:3128@ann:pw42", "HOST:PORT"},
    {"proxy = proxy:3128:ann:pw42", "HOST:PORT"},
    {"proxy = http://wpad:80/proxy.pac", "a PAC file is not read"},
    {"proxy = http://pw42@proxy:3128", "the password is missing"},
    {"proxy = http://ann%3Apw42@proxy:3128", "the password is missing"},
    {"proxy = http://a%3Ann:pw42@proxy:3128", "cannot have a colon"},
    {"proxy = http://ann:pw42%0d%0a@proxy:3128", "control character"},
    {"proxy = http://ann:pw42%00@proxy:3128", "is written %25"},
    {"proxy = http://ann:pw42%7F@proxy:3128", "control character"},
    {"prxy = http://ann:pw42@proxy:3128", "the nearest is 'proxy'"},
    {"prxy = ann:pw42 ;1@proxy:3128", "the nearest is 'proxy'"},
    {"https_proxy = http://ann:pw42 #1@proxy:3128", "unknown key"},
    {"proxy-password = pw42", "unknown key"},
    {"password = pw42", "unknown key"},
    {"layer2-proxy = ann:pw42@proxy:3128", "unknown key"},
    {"proxy http://ann:pw42@proxy:3128", "the '=' after the key is missing"},
    {"proxy ann:pw42=@proxy:3128", "the '=' after the key is missing"},
    {"proxy ann%3Apw42@proxy:3128", "the '=' after the key is missing"},
    {"http://ann:pw42@proxy:3128", "unknown key"},
    {"sni = ann:pw42@proxy:3128", "a host name"},
    {"endpoint = http://ann:pw42@proxy:3128", "endpoint = ...:"},
};

static void assert_refused_discreetly(const char *override, const char *place, const char *cause)
{
    struct error error;
    assert_refused_with(&override, override != NULL, place, cause);
    ck_assert_ptr_null(config_load("a.conf", &override, override != NULL, &error));
    ck_assert_msg(!strstr(error.message, "42"), "the password is in: %s", error.message);
}

START_TEST(a_mistake_is_refused_with_its_cause_and_without_the_password)
{
    write_profile(mistakes[_i].line);
    assert_refused_discreetly(NULL, "a.conf:4: ", mistakes[_i].cause);
}
END_TEST

static const struct mistake wrong_overrides[] = {
    {"proxy=https://ann:pw42@proxy:3128", "only HTTP proxies"},
    {"prxy=ann:pw42@proxy:3128", "the nearest is 'proxy'"},
    {"proxy http://ann:pw42@proxy:3128", "must be KEY=VALUE"},
    {"=http://ann:pw42@proxy:3128", "must be KEY=VALUE"},
    {"proxy http://ann:pw42=42@proxy:3128", "the '=' after the key is missing"},
    {"proxy:ann:pw42=@proxy:3128", "the '=' after the key is missing"},
    {"http://ann:pw42==@proxy:3128", "unknown key"},
    {"transport=ann:pw42@proxy:3128", "must be auto"},
};

START_TEST(so_is_a_mistake_in_an_override)
{
    write_profile("");
    assert_refused_discreetly(wrong_overrides[_i].line, "--set ", wrong_overrides[_i].cause);
}
END_TEST

START_TEST(a_proxy_that_is_repeated_or_in_a_servers_file_is_not_shown)
{
    write_profile("proxy = ann:pw42@one:3128\nproxy = ann:pw42@two:3128");
    assert_refused_discreetly(NULL, "a.conf:5: ", "set twice");
    write_server("proxy = ann:pw42@proxy:3128");
    assert_refused_discreetly(NULL, "a.conf:4: ", "belongs in a client's profile");
}
END_TEST

START_TEST(names_and_credentials_fit_up_to_their_limits)
{
    char line[4 * PROXY_CREDENTIALS_MAX];
    snprintf(line, sizeof line, "proxy = a:%0*d%%41@p%0*d:65535/\nsni = s%0*d",
             PROXY_CREDENTIALS_MAX - 3, 42, HOST_NAME_LENGTH_MAX - 1, 0, HOST_NAME_LENGTH_MAX - 1,
             0);
    struct config *config = load_profile(line);
    ck_assert_uint_eq(strlen(config->tcp.proxy_credentials), PROXY_CREDENTIALS_MAX);
    ck_assert_uint_eq(strlen(config->tcp.proxy.host), HOST_NAME_LENGTH_MAX);
    ck_assert_uint_eq(config->tcp.proxy.port, 65535);
    ck_assert_uint_eq(strlen(config->tcp.sni), HOST_NAME_LENGTH_MAX);
    config_free(config);

    snprintf(line, sizeof line, "proxy=a:%0*d@proxy:3128", PROXY_CREDENTIALS_MAX - 1, 42);
    assert_refused_discreetly(line, "--set proxy", "512 bytes together");
    snprintf(line, sizeof line, "proxy=a:42@p%0*d:3128", HOST_NAME_LENGTH_MAX, 0);
    assert_refused_discreetly(line, "--set proxy", "HOST:PORT");
    snprintf(line, sizeof line, "sni=s%0*d", HOST_NAME_LENGTH_MAX, 0);
    assert_refused_discreetly(line, "--set sni", "a host name");
}
END_TEST

#define TWO_ENDPOINTS "endpoint = 203.0.113.1:5000, vpn.example.org.\n"

/* `hosts` has NAME UDP-PORT TCP-PORT for each. */
static const struct plan {
    const char *lines, *hosts;
} plans[] = {
    {"", "vpn.example.org 4433 0;"},
    {"tcp-port = OFF", "vpn.example.org 4433 0;"},
    {"tcp-port = 443\ntransport = Auto", "vpn.example.org 4433 443;"},
    {"tcp-port = 443\ntransport = UDP", "vpn.example.org 4433 0;"},
    {"tcp-port = 443\ntransport = TCP", "vpn.example.org 0 443;"},
    {TWO_ENDPOINTS "tcp-port = 443", "203.0.113.1 5000 443;vpn.example.org. 4433 443;"},
    {TWO_ENDPOINTS "transport = tcp", "203.0.113.1 0 5000;vpn.example.org. 0 5000;"},
    {TWO_ENDPOINTS "proxy = p:3128", "203.0.113.1 5000 0;vpn.example.org. 4433 0;p 0 3128;"},
    {TWO_ENDPOINTS "proxy = p:3128\ntransport = tcp", "p 0 3128;"},
    {"proxy = p:3128\ntransport = udp", "vpn.example.org 4433 0;"},
    {"proxy = p:3128\ntcp-port = off", "vpn.example.org 4433 0;"},
    {"proxy = off\ntcp-port = 443", "vpn.example.org 4433 443;"},
    {"endpoint = a b c d e f g h\nproxy = p:1",
     "a 4433 0;b 4433 0;c 4433 0;d 4433 0;e 4433 0;f 4433 0;g 4433 0;h 4433 0;p 0 1;"},
};

START_TEST(the_hosts_to_send_to_follow_from_transport_port_and_proxy)
{
    struct config *config = load_profile(plans[_i].lines);
    struct config_host hosts[HOSTS_MAX];
    char text[256] = "";
    for (size_t i = 0, count = config_list_hosts(config, hosts); i < count; i++)
        snprintf(strchr(text, '\0'), sizeof text - strlen(text), "%.20s %u %u;", hosts[i].name,
                 hosts[i].ports[TRANSPORT_UDP], hosts[i].ports[TRANSPORT_TCP]);
    ck_assert_str_eq(text, plans[_i].hosts);
    config_free(config);
}
END_TEST

START_TEST(a_proxy_is_asked_for_the_first_endpoints_port_by_default)
{
    struct config *config = load_profile(TWO_ENDPOINTS "proxy = p:3128");
    ck_assert_uint_eq(config->tcp.port, 5000);
    config_free(config);
}
END_TEST

static const struct server_name {
    const char *lines, *sni;
} server_names[] = {
    {"", "vpn.example.org"},
    {TWO_ENDPOINTS, "vpn.example.org"},
    {"endpoint = 203.0.113.1 [2001:db8::1]", ""},
    {"SNI = \"front.example.org.\"", "front.example.org"},
    {"sni = Off", ""},
};

START_TEST(the_server_name_is_never_an_address_and_has_no_final_dot)
{
    struct config *config = load_profile(server_names[_i].lines);
    ck_assert_str_eq(config->tcp.sni, server_names[_i].sni);
    config_free(config);
}
END_TEST

static const struct listener {
    const char *lines, *address;
    uint16_t port, client_port;
} listeners[] = {
    {"", NULL, 0, 0},
    {"tcp-port = off", NULL, 0, 0},
    {"tcp-port = off\ntcp-listen = 127.0.0.1:8443", NULL, 0, 0},
    {"tcp-port = 443", NULL, 443, 443},
    {"tcp-port = 443\ntcp-listen = 8443", NULL, 8443, 443},
    {"tcp-port = 443\ntcp-listen = 127.0.0.1:8443", "127.0.0.1", 8443, 443},
    {"tcp-port = 443\ntcp-listen = [::1]:8443", "::1", 8443, 443},
};

START_TEST(a_server_listens_only_with_a_tcp_port)
{
    const struct listener *expected = &listeners[_i];
    write_server(expected->lines);
    struct config *config = load_with("a.conf", NULL, 0);
    ck_assert_uint_eq(config->tcp.port, expected->client_port);
    ck_assert_uint_eq(config->tcp_listen.port, expected->port);
    if (expected->address)
        ck_assert(strcmp(ip_text(&config->tcp_listen.ip).text, expected->address) == 0);
    else
        ck_assert_uint_eq(config->tcp_listen.ip.version, 0);
    config_free(config);
}
END_TEST

static const struct mistake server_mistakes[] = {
    {"tcp-listen = 8443", "needs a 'tcp-port'"},
    {"tcp-listen = 127.0.0.1", "PORT or ADDRESS:PORT"},
    {"tcp-listen = localhost:8443", "PORT or ADDRESS:PORT"},
    {"tcp-listen = :8443", "PORT or ADDRESS:PORT"},
    {"tcp-listen = ::1", "PORT or ADDRESS:PORT"},
    {"tcp-listen = [::1]", "PORT or ADDRESS:PORT"},
    {"tcp-listen = 127.0.0.1:0", "PORT or ADDRESS:PORT"},
    {"transport = tcp", "belongs in a client's profile"},
};

START_TEST(a_servers_mistake_is_refused_with_its_cause)
{
    write_server(server_mistakes[_i].line);
    assert_refused("a.conf:4: ", server_mistakes[_i].cause);
}
END_TEST

static const struct change {
    bool server;
    const char *lines, *override, *names;
} changes[] = {
    {false, "tcp-port = 443", "tcp-port=8443", "tcp-port"},
    {false, "tcp-port = 443", "transport=tcp", "transport"},
    {false, "tcp-port = 443", "sni=front.example.org", "sni"},
    {false, "tcp-port = 443", "sni=vpn.example.org", ""},
    {false, "tcp-port = 443", "endpoint=other.example.org", "endpoint"},
    {false, "proxy = ann:a@p:1", "proxy=ann:b@p:1", "proxy"},
    {false, "proxy = ann:a@p:1", "proxy=ann:a@q:1", "proxy"},
    {false, "proxy = ann:a@p:1", "proxy=ann:a@p:2", "proxy"},
    {false, "proxy = ann:a@p:1", "proxy=http://ann:%61@p:1/", ""},
    {true, "", "tcp-port=443", "tcp-port"},
    {true, "tcp-port = 443", "tcp-listen=127.0.0.1:443", "tcp-listen"},
    {true, "tcp-port = 443\ntcp-listen = 8443", "tcp-port=off", "tcp-port"},
    {true, "tcp-port = 443\ntcp-listen = 8443", "tcp-port=444", ""},
};

START_TEST(a_change_that_needs_a_restart_is_named)
{
    const struct change *change = &changes[_i];
    (change->server ? write_server : write_profile)(change->lines);
    struct config *before = load_with("a.conf", NULL, 0);
    struct config *after = load_with("a.conf", &change->override, 1);
    struct restart_needed restart = restart_needed_for(before, after);
    ck_assert_str_eq(restart.text, change->names);
    config_free(before);
    config_free(after);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, a_proxy_is_read_as_people_write_it, 0, COUNT_OF(proxies));
    tcase_add_loop_test(tests, a_mistake_is_refused_with_its_cause_and_without_the_password, 0,
                        COUNT_OF(mistakes));
    tcase_add_loop_test(tests, so_is_a_mistake_in_an_override, 0, COUNT_OF(wrong_overrides));
    tcase_add_test(tests, a_proxy_that_is_repeated_or_in_a_servers_file_is_not_shown);
    tcase_add_test(tests, names_and_credentials_fit_up_to_their_limits);
    tcase_add_loop_test(tests, the_hosts_to_send_to_follow_from_transport_port_and_proxy, 0,
                        COUNT_OF(plans));
    tcase_add_test(tests, a_proxy_is_asked_for_the_first_endpoints_port_by_default);
    tcase_add_loop_test(tests, the_server_name_is_never_an_address_and_has_no_final_dot, 0,
                        COUNT_OF(server_names));
    tcase_add_loop_test(tests, a_server_listens_only_with_a_tcp_port, 0, COUNT_OF(listeners));
    tcase_add_loop_test(tests, a_servers_mistake_is_refused_with_its_cause, 0,
                        COUNT_OF(server_mistakes));
    tcase_add_loop_test(tests, a_change_that_needs_a_restart_is_named, 0, COUNT_OF(changes));
}
