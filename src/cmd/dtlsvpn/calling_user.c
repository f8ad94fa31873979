/* sudo removes most variables, so those of the desktop come from the user's nearest process among
 * this one's ancestors. */
#include "calling_user.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ANCESTORS_MAX = 32 };

static const char *const desktop_variables[] = {
    "DISPLAY=",
    "XAUTHORITY=",
    "WAYLAND_DISPLAY=",
    "DBUS_SESSION_BUS_ADDRESS=",
    "SSH_AUTH_SOCK=",
    "XDG_",
    "LANG",
    "LC_",
    "GTK_",
    "GDK_",
    "QT_",
    "MOZ_",
    "XMODIFIERS=",
};

/* Root's own, where pkexec or a PAM session has set them. */
static const char *const root_variables[] = {
    "SUDO_UID",     "SUDO_GID",        "SUDO_USER",
    "SUDO_COMMAND", "PKEXEC_UID",      "DOAS_USER",
    "MAIL",         "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
};

static const struct passwd *find_by_number(const char *text)
{
    char *end;
    unsigned long uid = strtoul(text, &end, 10);
    return end != text && *end == '\0' && uid == (uid_t)uid ? getpwuid((uid_t)uid) : NULL;
}

bool calling_user_find(struct calling_user *user, struct error *error)
{
    *user = (struct calling_user){.uid = geteuid(), .gid = getegid()};
    const char *number = getenv("SUDO_UID") ?: getenv("PKEXEC_UID");
    const char *caller = number ?: getenv("DOAS_USER");
    if (user->uid != 0 || !caller)
        return true;
    const struct passwd *entry = number ? find_by_number(number) : getpwnam(caller);
    if (!entry)
        return fail(error, "cannot find the user '%s', who has called sudo", caller);
    user->uid = entry->pw_uid;
    user->gid = entry->pw_gid;
    user->is_other = user->uid != 0;
    snprintf(user->name, sizeof user->name, "%s", entry->pw_name);
    snprintf(user->home, sizeof user->home, "%s", entry->pw_dir);
    snprintf(user->shell, sizeof user->shell, "%s", entry->pw_shell);
    return true;
}

static FILE *open_process_file(long pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", pid, name);
    return fopen(path, "re");
}

/* 0 if unknown. */
static long parent_of(long pid)
{
    FILE *in = open_process_file(pid, "status");
    long parent = 0;
    for (char line[LINE_MAX]; in && fgets(line, sizeof line, in);)
        if (strncmp(line, "PPid:", strlen("PPid:")) == 0)
            parent = strtol(line + strlen("PPid:"), NULL, 10);
    if (in)
        fclose(in);
    return parent;
}

static bool is_desktop_variable(const char *entry)
{
    for (size_t i = 0; i < COUNT_OF(desktop_variables); i++)
        if (strncmp(entry, desktop_variables[i], strlen(desktop_variables[i])) == 0)
            return true;
    return false;
}

/* It runs as the user, who can read only their own processes' variables. */
static void inherit_desktop(void)
{
    FILE *in = NULL;
    long pid = getppid();
    for (size_t i = 0; !in && pid > 0 && i < ANCESTORS_MAX; i++, pid = parent_of(pid))
        in = open_process_file(pid, "environ");
    if (!in)
        return;
    char *entry = NULL;
    for (size_t size = 0; getdelim(&entry, &size, '\0', in) > 0;) {
        char *value = strchr(entry, '=');
        if (!value || !is_desktop_variable(entry))
            continue;
        *value++ = '\0';
        setenv(entry, value, false);
    }
    free(entry);
    fclose(in);
}

static void set_variables(const struct calling_user *user)
{
    for (size_t i = 0; i < COUNT_OF(root_variables); i++)
        unsetenv(root_variables[i]);
    setenv("HOME", user->home, true);
    setenv("SHELL", user->shell, true);
    setenv("USER", user->name, true);
    setenv("LOGNAME", user->name, true);
    inherit_desktop();
    char folder[sizeof "/run/user/4294967295"];
    snprintf(folder, sizeof folder, "/run/user/%u", user->uid);
    if (access(folder, W_OK) == 0)
        setenv("XDG_RUNTIME_DIR", folder, false);
}

bool calling_user_become(const struct calling_user *user, struct error *error)
{
    if (!user->is_other)
        return true;
    if (initgroups(user->name, user->gid) < 0 || setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0)
        return fail(error, "cannot become the user %s: %m", user->name);
    set_variables(user);
    return true;
}
