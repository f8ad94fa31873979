/* Makes namespaces, and runs `ip` in them. They vanish with the test's process. */
#include "namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { EXIT_SKIPPED = 77, TIMEOUT_MS = 60000, PAUSE_MS = 5, ARGUMENTS_MAX = 32 };

static int sides[2];

static void skip_unless(bool condition, const char *need)
{
    if (condition)
        return;
    printf("skipped: these tests need %s: %m\n", need);
    fflush(stdout);
    _exit(EXIT_SKIPPED);
}

static bool try_write(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    bool written = fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text);
    if (fd >= 0)
        close(fd);
    return written;
}

void write_text(const char *path, const char *text)
{
    ck_assert_msg(try_write(path, text), "cannot write %s: %s", path, strerror(errno));
}

static bool become_root_of_user_namespace(void)
{
    char users[32];
    char groups[32];
    snprintf(users, sizeof users, "0 %u 1", geteuid());
    snprintf(groups, sizeof groups, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER) == 0 && try_write("/proc/self/uid_map", users) &&
           try_write("/proc/self/setgroups", "deny") && try_write("/proc/self/gid_map", groups);
}

static bool leave_host(void)
{
    return unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
           mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

/* Returns the exit status, or -1 with errno set. */
static int run_ip(char *line, int output)
{
    char program[] = "ip";
    char *arguments[ARGUMENTS_MAX + 1] = {program};
    for (size_t count = 1; line && count < ARGUMENTS_MAX; count++)
        arguments[count] = strsep(&line, " ");

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    pid_t child;
    int status = -1;
    errno = posix_spawnp(&child, program, &actions, NULL, arguments, environ);
    if (errno == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

const char *ip(const char *format, ...)
{
    static char printed[16384];
    char command[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);

    char words[sizeof command];
    int output = memfd_create("ip", MFD_CLOEXEC);
    int status = run_ip(memcpy(words, command, sizeof words), output);
    ssize_t size = pread(output, printed, sizeof printed - 1, 0);
    printed[MAX(size, 0)] = '\0';
    close(output);
    ck_assert_msg(status == 0, "ip %s: %s", command, printed);
    return printed;
}

/* The settings are spelled out because a new namespace inherits some from the host. */
static void make_side(enum side side)
{
    ck_assert(leave_host());
    sides[side] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    write_text("/proc/sys/net/ipv4/conf/all/rp_filter", "0");
    write_text("/proc/sys/net/ipv4/conf/default/rp_filter", "0");
    write_text("/proc/sys/net/ipv4/conf/default/ignore_routes_with_linkdown", "0");
    write_text("/proc/sys/net/ipv6/conf/default/accept_dad", "0");
    write_text("/proc/sys/net/ipv6/conf/default/router_solicitations", "0");
    ip("link set lo up");
}

static void make_sides(void)
{
    make_side(THERE);
    make_side(HERE);
}

void namespace_isolate(TCase *tests)
{
    skip_unless(leave_host() || (become_root_of_user_namespace() && leave_host()),
                "root or user namespaces");
    skip_unless(access("/proc/sys/net/ipv6/conf/default/accept_dad", W_OK) == 0,
                "IPv6 and a writable /proc/sys/net");
    char probe[] = "link add probe type veth peer name other";
    skip_unless(run_ip(probe, STDERR_FILENO) == 0, "the program ip (iproute2) and veth devices");
    tcase_add_checked_fixture(tests, make_sides, NULL);
}

void namespace_require_tun(void)
{
    int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    skip_unless(fd >= 0, "/dev/net/tun");
    close(fd);
}

void namespace_enter(enum side side)
{
    ck_assert(setns(sides[side], CLONE_NEWNET) == 0);
}

/* The kernel starts a link's queues, and IPv6 on it, a moment after it has carrier. */
static void await_link(const char *name)
{
    for (int tries = 0; !strstr(ip("link show dev %s", name), "state UP") ||
                        !strstr(ip("-6 route show table local dev %s", name), "local fe80:");)
        be_patient(&tries);
}

void namespace_link(const char *name)
{
    ip("link add %s up type veth peer name %s netns /proc/%d/fd/%d", name, name, getpid(),
       sides[THERE]);
    namespace_enter(THERE);
    ip("link set %s up", name);
    await_link(name);
    namespace_enter(HERE);
    await_link(name);
}

void await_address(const char *address)
{
    for (int tries = 0; !strstr(ip("route show table all type local"), address);)
        be_patient(&tries);
}

void mount_empty(const char *directory)
{
    ck_assert(mount("none", directory, "tmpfs", 0, NULL) == 0);
}

void drop_privilege(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    ck_assert(syscall(SYS_capset, &header, none) == 0);
}

static bool poll_input(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

bool is_readable(int fd)
{
    return poll_input(fd, 0);
}

bool has_pending_error(int fd)
{
    return poll(&(struct pollfd){.fd = fd}, 1, 0) == 1;
}

void await_readable(int fd)
{
    ck_assert_msg(poll_input(fd, TIMEOUT_MS), "nothing came");
}

void be_patient(int *tries)
{
    ck_assert_msg(++*tries < TIMEOUT_MS / PAUSE_MS, "a condition never came true");
    poll(NULL, 0, PAUSE_MS);
}

struct udp_socket open_server(uint16_t version, uint16_t port)
{
    int fd;
    struct error error;
    struct udp_socket udp;
    ck_assert_msg(udp_listen(version, port, &fd, &error), "%s", error.message);
    udp_adopt(&udp, fd, version, true, true);
    return udp;
}

struct udp_socket open_client(const char *interface, const char *address, uint16_t port)
{
    struct udp_socket udp;
    uint16_t local_port;
    struct endpoint remote = endpoint_from(address, port);
    struct ip_address any = {.version = remote.ip.version};
    int fd = udp_open(if_nametoindex(interface), 0, &any, &local_port);
    ck_assert_msg(fd >= 0 && udp_connect(fd, &remote), "%m");
    udp_adopt(&udp, fd, 1, true, true);
    ck_assert_uint_eq(udp.local.port, local_port);
    return udp;
}

void echo_once(struct udp_socket *server)
{
    struct udp_inbox *inbox = udp_inbox_new();
    await_readable(server->fd);
    struct udp_received batch = udp_receive(server, inbox);
    ck_assert(batch.count == 1 && udp_send(server, batch.batches, 1) == 0);
    udp_inbox_free(inbox);
}
