/* A short list, searched by path. */
#include "dtlsvpn/config/file_snapshot.h"

#include <string.h>

static struct snapshot *in_use;

void snapshot_use(struct snapshot *snapshot)
{
    in_use = snapshot;
}

void snapshot_wipe(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        explicit_bzero(snapshot->files[i].content, snapshot->files[i].size);
    snapshot->count = 0;
}

const struct snapshot_file *snapshot_find(const char *path)
{
    for (size_t i = 0; in_use && i < in_use->count; i++)
        if (strcmp(in_use->files[i].path, path) == 0)
            return &in_use->files[i];
    return NULL;
}

void snapshot_add(const char *path, const uint8_t *content, size_t size, bool exposed)
{
    struct snapshot_file *file = (struct snapshot_file *)snapshot_find(path);
    if (!in_use || (!file && in_use->count == SNAPSHOT_FILES_MAX) || strlen(path) >= PATH_MAX ||
        size > CONFIG_FILE_MAX)
        return;
    if (file)
        explicit_bzero(file->content, file->size);
    else
        file = &in_use->files[in_use->count++];
    memcpy(file->path, path, strlen(path) + 1);
    file->exposed = exposed;
    file->size = size;
    memcpy(file->content, content, size);
}
