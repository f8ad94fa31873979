/* A value is the file's first line. */
#include "dtlsvpn/host/io/sysctl.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct sysctl_value sysctl_get(const char *path)
{
    struct sysctl_value value = {""};
    FILE *file = fopen(path, "re");
    if (file && fgets(value.text, sizeof value.text, file))
        value.text[strcspn(value.text, "\n")] = '\0';
    if (file)
        fclose(file);
    return value;
}

bool sysctl_is(const char *path, const char *value)
{
    return strcmp(sysctl_get(path).text, value) == 0;
}

bool sysctl_set(const char *path, const char *value)
{
    if (sysctl_is(path, value))
        return true;
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool done = write(fd, value, strlen(value)) > 0;
    close(fd);
    return done;
}
