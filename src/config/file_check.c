/* Judges files by their modes, without opening them. */
#include "dtlsvpn/config/file_check.h"

#include "dtlsvpn/base/finding.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { REMEMBERED_MAX = 32 };

static struct {
    const char *main_file; /* NULL while nothing is checked */
    bool refuse_pipes;
    /* The latest to be reported, since a file may be read twice, and many share a folder. */
    struct file_id {
        dev_t device;
        ino_t inode;
    } reported[REMEMBERED_MAX];
    size_t reported_count;
} checking;

static bool is_new(const struct stat *status)
{
    for (size_t i = 0; i < MIN(checking.reported_count, (size_t)REMEMBERED_MAX); i++)
        if (checking.reported[i].device == status->st_dev &&
            checking.reported[i].inode == status->st_ino)
            return false;
    checking.reported[checking.reported_count++ % REMEMBERED_MAX] =
        (struct file_id){status->st_dev, status->st_ino};
    return true;
}

/* In a sticky folder, such as /tmp, nobody can replace another's file. */
static void check_mode(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !(status.st_mode & S_IWOTH))
        return;
    bool is_open_folder = S_ISDIR(status.st_mode) && !(status.st_mode & S_ISVTX);
    if (!(is_open_folder || S_ISREG(status.st_mode)) || !is_new(&status))
        return;
    struct phrase command = phrase("chmod go-w %s", phrase_quoted(path).text);
    finding_report("files", (struct remedy){.command = command.text},
                   "anyone can %s %s, and so take over the tunnel",
                   is_open_folder ? "replace the files in" : "write to", path);
}

void file_check_writers(const char *path)
{
    char absolute[PATH_MAX];
    check_mode(path);
    if (realpath(path, absolute))
        check_mode(dirname(absolute));
}

bool file_check_before_read(const char *path, struct error *error)
{
    struct stat status;
    if (!checking.main_file || stat(path, &status) < 0)
        return true;
    if (S_ISREG(status.st_mode))
        file_check_writers(path);
    bool may_hang = S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode);
    return !may_hang || !checking.refuse_pipes || strcmp(path, checking.main_file) == 0 ||
           fail_usage(error, "%s is %s, so the daemon may wait for it for ever; use a regular file",
                      path, S_ISFIFO(status.st_mode) ? "a FIFO" : "a device");
}

void file_check_begin(const char *main_file, bool refuse_pipes)
{
    checking.main_file = main_file;
    checking.refuse_pipes = refuse_pipes;
    checking.reported_count = 0;
    file_check_writers(main_file); /* a sealed one does not pass the reader of files */
}

void file_check_end(void)
{
    checking.main_file = NULL;
}
