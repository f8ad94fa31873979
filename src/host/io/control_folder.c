/* A socket is STEM-HASH-NAMESPACE.sock, where STEM is a short and plain form of the profile's name.
 * Beside it, STEM-HASH-NAMESPACE.file is a symbolic link to the profile, which gives the true name.
 * The previous release has the same sockets, and no links. */
#include "dtlsvpn/host/io/control_folder.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/host/io/folder.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER           FOLDER_RUN_STATE
#define NAMESPACE_SUFFIX "-%llu.sock"
#define UNIT_FILES       SYSCONFDIR "/dtlsvpn/*.conf"

struct profile_name profile_name_of(const char *config_file)
{
    struct profile_name name;
    snprintf(name.text, sizeof name.text, "%.*s", NAME_MAX, base_name(config_file));
    char *extension = strrchr(name.text, '.');
    if (extension && extension > name.text && strcmp(extension, ".conf") == 0)
        *extension = '\0';
    return name;
}

/* FNV-1a. It only tells apart files of the same name. */
static uint32_t hash_text(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; *text != '\0'; text++)
        hash = (hash ^ (uint8_t)*text) * 16777619U;
    return hash;
}

struct profile_tag profile_tag_of(const char *config_file)
{
    const char *file_name = base_name(config_file);
    const char *extension = strrchr(file_name, '.');
    size_t size = extension && extension > file_name ? (size_t)(extension - file_name) : SIZE_MAX;
    char stem[PROFILE_STEM_LENGTH_MAX + 1] = "";
    for (size_t i = 0; i < MIN(size, PROFILE_STEM_LENGTH_MAX) && file_name[i] != '\0'; i++)
        stem[i] = isalnum((unsigned char)file_name[i]) || file_name[i] == '-' ? file_name[i] : '_';

    char absolute[PATH_MAX];
    uint32_t hash = hash_text(realpath(config_file, absolute) ? absolute : config_file);
    struct profile_tag tag;
    snprintf(tag.text, sizeof tag.text, "%s-%08x", stem, hash);
    return tag;
}

static bool is_socket_of(const char *socket, const char *config_file)
{
    struct profile_tag tag = profile_tag_of(config_file);
    const char *name = base_name(socket);
    size_t size = strlen(tag.text);
    return strncmp(name, tag.text, size) == 0 && strrchr(name, '-') == name + size;
}

/* The folder of a user's own daemons */

/* A daemon takes the first that the user has. Their sessions may differ in that, as those of cron
 * and su do, so all are searched. */
enum user_place { PLACE_OF_SESSION, PLACE_OF_LOGIN, PLACE_IN_TMP, PLACE_COUNT };

/* Empty if the user lacks that place. */
static struct phrase user_folder(enum user_place place)
{
    if (place == PLACE_IN_TMP)
        return phrase("/tmp/dtlsvpn-%u", geteuid());
    struct phrase login = phrase("/run/user/%u", geteuid());
    const char *parent = place == PLACE_OF_LOGIN ? login.text : getenv("XDG_RUNTIME_DIR") ?: "";
    struct stat status, of_login;
    if (parent[0] != '/' || stat(parent, &status) < 0 || status.st_uid != geteuid())
        return (struct phrase){""};
    bool is_login = stat(login.text, &of_login) == 0 && of_login.st_dev == status.st_dev &&
                    of_login.st_ino == status.st_ino;
    return place == PLACE_OF_SESSION && is_login ? (struct phrase){""}
                                                 : phrase("%s/dtlsvpn", parent);
}

/* Anyone can make a name in /tmp. */
static bool is_private(const char *folder)
{
    struct stat status;
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* A daemon's entry */

bool control_default_path(const char *config_file, bool rootless, struct control_path *path,
                          struct error *error)
{
    bool of_user = rootless && geteuid() != 0;
    struct phrase own = {""};
    for (enum user_place place = 0; of_user && own.text[0] == '\0'; place++)
        own = user_folder(place);
    const char *folder = of_user ? own.text : FOLDER;
    snprintf(path->text, sizeof path->text, "%s/%s" NAMESPACE_SUFFIX, folder,
             profile_tag_of(config_file).text, folder_network_namespace());
    return folder_make(folder, of_user ? S_IRWXU : 0755, error) &&
           (!of_user || is_private(folder) ||
            fail(error, "%s is not a folder of yours alone; set XDG_RUNTIME_DIR, or give --control",
                 folder));
}

static struct control_path link_beside(const char *socket)
{
    struct control_path link;
    snprintf(link.text, sizeof link.text, "%.*s.file", (int)(strlen(socket) - strlen(".sock")),
             socket);
    return link;
}

/* The file may itself be a link, and it is that link's name that counts. */
bool control_folder_register(const char *socket, const char *config_file, struct error *error)
{
    char folder[PATH_MAX] = "", file[2 * PATH_MAX];
    bool relative = config_file[0] != '/' && getcwd(folder, sizeof folder);
    snprintf(file, sizeof file, "%s%s%s", relative ? folder : "", relative ? "/" : "", config_file);
    struct control_path link = link_beside(socket);
    unlink(link.text);
    return symlink(file, link.text) == 0 || fail(error, "cannot make %s: %m", link.text);
}

void control_folder_unregister(const char *socket)
{
    unlink(link_beside(socket).text);
}

/* Listing */

static void find_unit_file(struct control_entry *entry)
{
    glob_t files = {0};
    bool any = glob(UNIT_FILES, 0, NULL, &files) == 0;
    for (size_t i = 0; any && i < files.gl_pathc; i++)
        if (is_socket_of(entry->socket.text, files.gl_pathv[i]))
            snprintf(entry->file.text, sizeof entry->file.text, "%s", files.gl_pathv[i]);
    globfree(&files);
}

static struct profile_name stem_in(const char *socket)
{
    struct profile_name name = profile_name_of(socket);
    for (size_t i = 0; i < 2 && strrchr(name.text, '-'); i++)
        *strrchr(name.text, '-') = '\0';
    return name;
}

static void read_entry(const char *socket, struct control_entry *entry)
{
    *entry = (struct control_entry){0};
    snprintf(entry->socket.text, sizeof entry->socket.text, "%s", socket);
    if (readlink(link_beside(socket).text, entry->file.text, sizeof entry->file.text - 1) < 0)
        find_unit_file(entry);
    entry->name = entry->file.text[0] != '\0' ? profile_name_of(entry->file.text) : stem_in(socket);
}

static int compare_entries(const void *first, const void *second)
{
    const struct control_entry *a = first, *b = second;
    return strcmp(a->name.text, b->name.text) ?: strcmp(a->socket.text, b->socket.text);
}

/* Adds those among `files`, a pattern, to `sockets`. Returns false without memory. */
static bool find_sockets(const char *files, enum control_scope scope, glob_t *sockets)
{
    char pattern[PATH_MAX];
    if (scope == CONTROL_ANYWHERE)
        snprintf(pattern, sizeof pattern, "%s.sock", files);
    else
        snprintf(pattern, sizeof pattern, "%s" NAMESPACE_SUFFIX, files, folder_network_namespace());
    return glob(pattern, sockets->gl_pathc > 0 ? GLOB_APPEND : 0, NULL, sockets) != GLOB_NOSPACE;
}

static bool list_all(enum control_scope scope, struct control_list *list, struct error *error)
{
    *list = (struct control_list){0};
    glob_t sockets = {0};
    bool found = find_sockets(FOLDER "/*", scope, &sockets);
    for (enum user_place place = 0; found && place < PLACE_COUNT; place++) {
        struct phrase own = user_folder(place);
        found =
            !is_private(own.text) || find_sockets(phrase("%s/*", own.text).text, scope, &sockets);
    }
    if (sockets.gl_pathc == 0 && access(FOLDER, R_OK | X_OK) < 0 && errno == EACCES) {
        error_set(error, EXIT_FAILURE, "cannot look for a daemon in %s: %m; try with sudo", FOLDER);
        globfree(&sockets);
        return false;
    }
    bool any = sockets.gl_pathc > 0;
    if (found && any)
        list->items = calloc(sockets.gl_pathc, sizeof *list->items);
    for (size_t i = 0; list->items && i < sockets.gl_pathc; i++)
        if (control_is_abandoned(sockets.gl_pathv[i]) == (scope == CONTROL_KILLED))
            read_entry(sockets.gl_pathv[i], &list->items[list->count++]);
    globfree(&sockets);
    if (list->items)
        qsort(list->items, list->count, sizeof *list->items, compare_entries);
    return list->items || (found && !any) || fail(error, "out of memory");
}

static size_t count_named(const struct control_list *list, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += strcmp(list->items[i].name.text, name) == 0;
    return count;
}

static void keep_profile(struct control_list *list, const char *profile)
{
    bool by_name = count_named(list, profile) > 0;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (by_name ? strcmp(list->items[i].name.text, profile) == 0
                    : is_socket_of(list->items[i].socket.text, profile))
            memmove(&list->items[kept++], &list->items[i], sizeof *list->items);
    list->count = kept;
}

static bool list_profile(const char *profile, enum control_scope scope, struct control_list *list,
                         struct error *error)
{
    bool done = list_all(scope, list, error);
    if (profile && list->items)
        keep_profile(list, profile);
    return done;
}

bool control_folder_list(const char *profile, enum control_scope scope, struct control_list *list,
                         struct error *error)
{
    bool done = list_profile(profile, scope, list, error);
    if (!done || list->count > 0 || scope != CONTROL_NEAREST)
        return done;
    control_list_free(list);
    return list_profile(profile, CONTROL_ANYWHERE, list, error);
}

void control_list_free(struct control_list *list)
{
    free(list->items);
    *list = (struct control_list){0};
}

/* Messages */

/* The shortest words that mean this daemon and no other. */
static void write_choice(const struct control_list *list, const struct control_entry *entry,
                         FILE *out)
{
    size_t of_file = 0;
    for (size_t i = 0; i < list->count; i++)
        of_file += strcmp(list->items[i].file.text, entry->file.text) == 0;
    if (count_named(list, entry->name.text) == 1) {
        output_shell_word(entry->name.text, out);
    } else if (of_file == 1 && entry->file.text[0] != '\0') {
        output_shell_word(entry->file.text, out);
    } else {
        fputs("--control ", out);
        output_shell_word(entry->socket.text, out);
    }
}

static void append_choices(const struct control_list *list, struct error *error)
{
    size_t size = strlen(error->message);
    FILE *out = fmemopen(error->message + size, sizeof error->message - size, "w");
    for (size_t i = 0; out && i < list->count; i++) {
        fputs(i > 0 ? ", " : " ", out);
        write_choice(list, &list->items[i], out);
    }
    if (out)
        fclose(out);
    error->message[sizeof error->message - 1] = '\0';
}

bool control_list_is_single(const struct control_list *list, struct error *error)
{
    if (list->count == 1)
        return true;
    error_set(error, EXIT_USAGE, "%zu daemons are running; name one of them:", list->count);
    append_choices(list, error);
    return false;
}

bool control_folder_find(const char *profile, enum control_scope scope, struct control_list *list,
                         struct error *error)
{
    if (!control_folder_list(profile, scope, list, error))
        return false;
    if (list->count > 0)
        return true;
    struct control_list all = {0};
    if (profile && control_folder_list(NULL, scope, &all, error) && all.count > 0) {
        error_set(error, EXIT_FAILURE,
                  "no daemon is running the profile '%s'; name one of these:", profile);
        append_choices(&all, error);
    } else {
        error_set(error, EXIT_FAILURE,
                  "no daemon is running (none in %s); start dtlsvpnd, or give --control", FOLDER);
    }
    control_list_free(&all);
    return false;
}
