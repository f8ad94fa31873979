/* Control sockets. control_folder.c is built into this program with a SYSCONFDIR of "etc", and a
 * relative RUNSTATEDIR that is too long for the address of a socket. */
#include "config_scratch.h"

#include "dtlsvpn/host/io/control_folder.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/host/io/folder.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

static struct control_path default_path(const char *config_file)
{
    struct control_path path;
    struct error error;
    ck_assert_msg(control_default_path(config_file, false, &path, &error), "%s", error.message);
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

/* As a daemon starts. Returns its socket. */
static int run_daemon(const char *config_file)
{
    struct control_path path = default_path(config_file);
    int listener = listen_at(path.text);
    struct error error;
    ck_assert_msg(control_folder_register(path.text, config_file, &error), "%s", error.message);
    return listener;
}

/* The one daemon's socket, or else the error. */
static struct control_path find(const char *profile, enum control_scope scope)
{
    struct control_list list;
    struct control_path result;
    struct error error;
    if (control_folder_find(profile, scope, &list, &error) && control_list_is_single(&list, &error))
        result = list.items[0].socket;
    else
        snprintf(result.text, sizeof result.text, "%s", error.message);
    control_list_free(&list);
    return result;
}

static void assert_finds(const char *profile, const char *config_file)
{
    struct control_path found = find(profile, CONTROL_HERE), own = default_path(config_file);
    ck_assert_str_eq(found.text, own.text);
}

START_TEST(default_path_is_named_for_the_file_and_differs_between_folders)
{
    assert_mentions(default_path("/a/laptop.conf").text, FOLDER_RUN_STATE "/laptop-");
    assert_mentions(default_path("/a/my *.conf").text, FOLDER_RUN_STATE "/my__-");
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

START_TEST(long_folder_and_long_name_make_a_socket)
{
    char name[NAME_MAX + 1] = "", file[NAME_MAX + sizeof ".conf"];
    memset(name, 'n', NAME_MAX - strlen(".conf"));
    snprintf(file, sizeof file, "%s.conf", name);
    ck_assert_uint_gt(strlen(FOLDER_RUN_STATE), sizeof((struct sockaddr_un *)0)->sun_path);
    int listener = run_daemon(file);
    assert_reaches(find(name, CONTROL_HERE).text, listener);
    assert_cannot_listen(default_path(file).text, "another daemon runs");
    close(listener);
    assert_reaches(default_path(file).text, run_daemon(file));
}
END_TEST

START_TEST(daemon_in_this_namespace_is_found_before_others)
{
    assert_mentions(find(NULL, CONTROL_NEAREST).text, "no daemon is running");
    close(run_daemon("killed.conf"));
    assert_mentions(find(NULL, CONTROL_NEAREST).text, "no daemon is running");
    assert_mentions(find("killed", CONTROL_KILLED).text, "/killed-");
    listen_at(FOLDER_RUN_STATE "/elsewhere-00000000-1.sock");
    assert_mentions(find(NULL, CONTROL_NEAREST).text, "/elsewhere-");
    assert_mentions(find("elsewhere", CONTROL_HERE).text, "no daemon is running");
    run_daemon("here.conf");
    assert_mentions(find(NULL, CONTROL_NEAREST).text, "/here-");
    assert_mentions(find("elsewhere", CONTROL_NEAREST).text, "/elsewhere-");
}
END_TEST

START_TEST(each_name_means_its_own_profile_and_no_other)
{
    static const char *const names[] = {"work",
                                        "work-2",
                                        "work2",
                                        "a.b",
                                        "a_b",
                                        "a b",
                                        "b\xc3\xbcro",
                                        "b\xc3\xb6ro",
                                        "w*",
                                        "[w]ork",
                                        "x.conf",
                                        "x",
                                        "a-name-that-is-longer-than-a-stem-1",
                                        "a-name-that-is-longer-than-a-stem-2"};
    char files[COUNT_OF(names)][NAME_MAX];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(files[i], sizeof files[i], "/%s.conf", names[i]);
        run_daemon(files[i]);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_finds(names[i], files[i]);
    static const char *const strangers[] = {"wor", "*", "wor?", "a-b", "", "WORK"};
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        assert_mentions(find(strangers[i], CONTROL_HERE).text, "no daemon is running the profile");
}
END_TEST

START_TEST(several_daemons_are_listed_by_what_tells_them_apart)
{
    run_daemon("/a/work.conf");
    run_daemon("/b/work.conf");
    run_daemon("my home.conf");
    assert_mentions(find(NULL, CONTROL_HERE).text, ": 'my home', /");
    assert_mentions(find("office", CONTROL_HERE).text, ": 'my home', /");
    assert_mentions(find("work", CONTROL_HERE).text, "2 daemons are running");
    assert_mentions(find("work", CONTROL_HERE).text, "/a/work.conf");
    assert_finds("/a/work.conf", "/a/work.conf");
    assert_finds("/b/work.conf", "/b/work.conf");
}
END_TEST

START_TEST(profile_that_is_a_link_has_the_links_name)
{
    ck_assert_int_ge(creat("real.conf", 0600), 0);
    ck_assert_int_eq(symlink("real.conf", "work.conf"), 0);
    run_daemon("work.conf");
    assert_finds("work", "work.conf");
    assert_mentions(find("real", CONTROL_HERE).text, "name one of these: work");
}
END_TEST

START_TEST(daemon_of_the_previous_release_is_named_by_its_unit_or_its_socket)
{
    struct error error;
    ck_assert(folder_make("etc/dtlsvpn", 0700, &error));
    ck_assert_int_ge(creat("etc/dtlsvpn/vpn.example.conf", 0600), 0);
    listen_at(default_path("etc/dtlsvpn/vpn.example.conf").text);
    listen_at(default_path("/home/my-a.b.conf").text);
    assert_finds("vpn.example", "etc/dtlsvpn/vpn.example.conf");
    assert_finds("my-a_b", "/home/my-a.b.conf");
    assert_finds("/home/my-a.b.conf", "/home/my-a.b.conf");
    assert_mentions(find("my-a b", CONTROL_HERE).text, ": my-a_b, vpn.example");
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
    tcase_add_test(tests, long_folder_and_long_name_make_a_socket);
    tcase_add_test(tests, each_name_means_its_own_profile_and_no_other);
    tcase_add_test(tests, several_daemons_are_listed_by_what_tells_them_apart);
    tcase_add_test(tests, profile_that_is_a_link_has_the_links_name);
    tcase_add_test(tests, daemon_of_the_previous_release_is_named_by_its_unit_or_its_socket);
}
