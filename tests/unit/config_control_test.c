/* Control sockets. control_socket.c is built into this program with a RUNSTATEDIR of "run". */
#include "config_scratch.h"

#include "dtlsvpn/host/io/control_socket.h"

#include <fcntl.h>
#include <sys/socket.h>

static struct control_path default_path(const char *config_file)
{
    struct control_path path;
    struct error error;
    ck_assert_msg(control_default_path(config_file, &path, &error), "%s", error.message);
    return path;
}

static int listen_at(const char *path)
{
    int fd;
    struct error error;
    ck_assert_msg(control_listen(path, &fd, &error), "%s", error.message);
    return fd;
}

static void assert_cannot_listen(const char *path, const char *cause)
{
    int fd;
    struct error error;
    ck_assert(!control_listen(path, &fd, &error));
    assert_mentions(error.message, cause);
}

/* Looking for a daemon leaves connections that say nothing ahead of the one that asks. */
static void assert_reaches(const char *path, int listener)
{
    int fd;
    struct error error;
    ck_assert_msg(control_request(path, "status", &fd, &error), "%s", error.message);
    char request[16] = "";
    while (request[0] == '\0') {
        int accepted = accept(listener, NULL, NULL);
        ck_assert_int_ge(accepted, 0);
        ck_assert_int_ge(read(accepted, request, sizeof request - 1), 0);
        close(accepted);
    }
    ck_assert_str_eq(request, "status\n");
    close(fd);
}

static struct error failed_request(const char *path)
{
    int fd;
    struct error error;
    ck_assert(!control_request(path, "status", &fd, &error));
    return error;
}

START_TEST(default_path_is_named_for_the_file_and_differs_between_folders)
{
    assert_mentions(default_path("/a/laptop.conf").text, "run/dtlsvpn/laptop-");
    assert_mentions(default_path("/a/my *.conf").text, "run/dtlsvpn/my__-");
    struct control_path a = default_path("/a/laptop.conf"), b = default_path("/b/laptop.conf");
    ck_assert_str_ne(a.text, b.text);
}
END_TEST

START_TEST(default_path_is_the_same_for_every_spelling_of_a_file)
{
    ck_assert_int_ge(creat("laptop.conf", 0600), 0);
    struct control_path a = default_path("laptop.conf"), b = default_path("run/../laptop.conf");
    ck_assert_str_eq(a.text, b.text);
}
END_TEST

START_TEST(socket_is_for_its_owner_whatever_the_umask)
{
    umask(0);
    int listener = listen_at("socket");
    struct stat status;
    ck_assert_int_eq(stat("socket", &status), 0);
    ck_assert_uint_eq(status.st_mode & 07777, 0600);
    ck_assert(fcntl(listener, F_GETFL) & O_NONBLOCK);
}
END_TEST

START_TEST(path_is_taken_from_a_dead_daemon_only)
{
    int first = listen_at("socket");
    assert_cannot_listen("socket", "another daemon runs");
    assert_reaches("socket", first);
    close(first);
    assert_mentions(failed_request("socket").message, "no daemon is running at socket");
    assert_reaches("socket", listen_at("socket"));
}
END_TEST

START_TEST(file_in_the_way_is_kept)
{
    ck_assert_int_ge(creat("precious", 0600), 0);
    assert_cannot_listen("precious", "is not a socket");
    ck_assert_int_eq(access("precious", F_OK), 0);
}
END_TEST

START_TEST(overlong_path_is_refused_and_not_cut)
{
    char path[200] = "";
    memset(path, 'x', sizeof path - 1);
    assert_cannot_listen(path, "1 to 107 characters");
}
END_TEST

START_TEST(daemon_in_this_namespace_is_found_before_others)
{
    assert_mentions(failed_request(NULL).message, "no daemon is running");
    close(listen_at(default_path("killed.conf").text));
    assert_mentions(failed_request(NULL).message, "no daemon is running");
    assert_reaches(NULL, listen_at("run/dtlsvpn/elsewhere-00000000-1.sock"));
    assert_reaches(NULL, listen_at(default_path("here.conf").text));
}
END_TEST

START_TEST(several_daemons_are_listed)
{
    struct control_path home = default_path("home.conf"), work = default_path("work.conf");
    listen_at(home.text);
    listen_at(work.text);
    struct error error = failed_request(NULL);
    assert_mentions(error.message, home.text);
    assert_mentions(error.message, work.text);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, default_path_is_named_for_the_file_and_differs_between_folders);
    tcase_add_test(tests, default_path_is_the_same_for_every_spelling_of_a_file);
    tcase_add_test(tests, socket_is_for_its_owner_whatever_the_umask);
    tcase_add_test(tests, path_is_taken_from_a_dead_daemon_only);
    tcase_add_test(tests, file_in_the_way_is_kept);
    tcase_add_test(tests, overlong_path_is_refused_and_not_cut);
    tcase_add_test(tests, daemon_in_this_namespace_is_found_before_others);
    tcase_add_test(tests, several_daemons_are_listed);
}
