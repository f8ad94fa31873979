/* Each file lies in a tmpfs of its own, whose mount point is there only for a moment. So nothing is
 * left on a disk, however this process ends. */
#include "name_service.h"

#include "dtlsvpn/base/finding.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define NSSWITCH "/etc/nsswitch.conf"

/* What the distributions' ssh_config includes. */
static const char *const ssh_includes[] = {"/etc/ssh/ssh_config.d/*.conf",
                                           "/usr/etc/ssh/ssh_config.d/*.conf",
                                           "/etc/crypto-policies/back-ends/openssh.config"};

/* Where the host's resolvers would answer a program's look-ups, past its resolv.conf. */
static const char *const resolver_sockets[] = {"/var/run/nscd/socket", "/run/nscd/socket",
                                               "/run/systemd/resolve/io.systemd.Resolve"};

struct replacement {
    const char *path;
    void (*write)(FILE *out, const char *path, const struct name_service *service);
    dev_t *device;
};

/* Those that begin with `start`, or all others. */
static void copy_lines(const char *path, const char *start, bool others, FILE *out)
{
    FILE *in = fopen(path, "re");
    char *line = NULL;
    for (size_t size = 0; in && getline(&line, &size, in) > 0;)
        if ((strncmp(line + strspn(line, " \t"), start, strlen(start)) != 0) == others)
            fputs(line, out);
    free(line);
    if (in)
        fclose(in);
}

static void write_resolv_conf(FILE *out, const char *path, const struct name_service *service)
{
    for (size_t i = 0; i < service->servers.count; i++)
        fprintf(out, "nameserver %s\n", ip_text(&service->servers.items[i]).text);
    if (service->tries_each_briefly)
        fputs("options timeout:1 attempts:4\n", out);
    if (service->keeps_search)
        copy_lines(path, "search", false, out);
}

static void write_nsswitch(FILE *out, const char *path, const struct name_service *service)
{
    (void)service;
    fputs("hosts: files dns\n", out);
    copy_lines(path, "hosts", true, out);
}

static void write_copy(FILE *out, const char *path, const struct name_service *service)
{
    (void)service;
    copy_lines(path, "", false, out);
}

/* The host may have removed the file just now. */
static bool cover(const char *path, const char *source, struct error *error)
{
    return mount(source, path, NULL, MS_BIND, NULL) == 0 || errno == ENOENT ||
           fail(error, "cannot hide %s from the program: %m", path);
}

static bool replace_from(const char *folder, const struct replacement *replacement,
                         const struct name_service *service, struct error *error)
{
    struct phrase copy = phrase("%s/file", folder);
    FILE *out = fopen(copy.text, "wxe");
    if (out)
        replacement->write(out, replacement->path, service);
    struct stat status;
    if (!out || fclose(out) != 0 || chmod(copy.text, 0644) < 0 || stat(copy.text, &status) < 0)
        return fail(error, "cannot write %s: %m", copy.text);
    *replacement->device = status.st_dev;
    return cover(replacement->path, copy.text, error);
}

/* What the host lacks needs no cover: the defaults stay in the network namespace. Root does not
 * mount in a folder that another user may have chosen. */
static bool replace(const struct replacement *replacement, const struct name_service *service,
                    struct error *error)
{
    struct stat status;
    if (stat(replacement->path, &status) < 0 || status.st_dev == *replacement->device)
        return true;
    const char *parent = (geteuid() != 0 ? getenv("TMPDIR") : NULL) ?: "/tmp";
    struct phrase folder = phrase("%s/dtlsvpn-XXXXXX", parent);
    if (!mkdtemp(folder.text))
        return fail(error, "cannot make a folder in %s: %m", parent);
    bool done = mount("dtlsvpn", folder.text, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") == 0
                    ? replace_from(folder.text, replacement, service, error)
                    : fail(error, "cannot mount a tmpfs on %s: %m", folder.text);
    umount2(folder.text, MNT_DETACH);
    rmdir(folder.text);
    return done;
}

/* In a user namespace root's files seem to be nobody's, and ssh would refuse to start. */
static bool adopt_files(const char *pattern, struct error *error)
{
    glob_t files = {0};
    bool any = geteuid() != 0 && glob(pattern, 0, NULL, &files) == 0, done = true;
    for (size_t i = 0; any && done && i < files.gl_pathc; i++) {
        const char *path = files.gl_pathv[i];
        struct stat status;
        if (access(path, R_OK) == 0 && stat(path, &status) == 0 && status.st_uid != geteuid())
            done = replace(&(struct replacement){path, write_copy, &(dev_t){0}}, NULL, error);
    }
    globfree(&files);
    return done;
}

bool name_service_cover(struct name_service *service, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(resolver_sockets); i++) {
        struct stat status;
        if (stat(resolver_sockets[i], &status) == 0 && !S_ISCHR(status.st_mode) &&
            !cover(resolver_sockets[i], "/dev/null", error))
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(ssh_includes); i++)
        if (!adopt_files(ssh_includes[i], error))
            return false;
    return replace(&(struct replacement){_PATH_RESCONF, write_resolv_conf, &service->resolv_conf},
                   service, error) &&
           replace(&(struct replacement){NSSWITCH, write_nsswitch, &service->nsswitch}, service,
                   error);
}

/* Polling has cleared the event already. */
static void on_mounts_changed(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
}

/* The kernel signals EPOLLPRI, for which libev cannot wait. */
void mount_watch_start(struct mount_watch *watch, struct ev_loop *loop)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    watch->mounts = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    ev_io_init(&watch->watcher, on_mounts_changed, fd, EV_READ);
    if (epoll_ctl(fd, EPOLL_CTL_ADD, watch->mounts, &(struct epoll_event){.events = EPOLLPRI}) == 0)
        ev_io_start(loop, &watch->watcher);
}

void mount_watch_stop(struct mount_watch *watch, struct ev_loop *loop)
{
    ev_io_stop(loop, &watch->watcher);
    close(watch->watcher.fd);
    close(watch->mounts);
}
