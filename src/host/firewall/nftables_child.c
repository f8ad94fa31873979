/* libnftables is loaded only here. It ends its process at some errors, and with its dependencies it
 * would add 3 MiB to a daemon that needs it for moments. */
#include "nftables_child.h"

#include "dtlsvpn/host/process/child.h"

#include <dlfcn.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A ruleset can be of any size, and another program's transaction comes first. */
enum { TIMEOUT_SECONDS = 30 };

enum { NETLINK_FD = CHILD_FIRST_FD, ANSWER_FD };

/* The child's exit status. With either of these it has written a text. */
enum { DONE = 0, FAILED = 3 };

struct request {
    const char *commands;
    bool json;
};

_Noreturn static void answer(int status_code, const char *text)
{
    _exit(dprintf(ANSWER_FD, "%s", text) >= 0 ? status_code : EXIT_FAILURE);
}

typedef void any_function(void);

static any_function *find_symbol(void *library, const char *name)
{
    any_function *function;
    void *address = dlsym(library, name);
    if (!address)
        answer(FAILED, "its library is too old");
    memcpy(&function, &address, sizeof function);
    return function;
}

/* The library opens a socket of its own, which gets the lowest free descriptor. */
static bool replace_socket(int theirs, int ours)
{
    int protocol;
    return getsockopt(theirs, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol}) ==
               0 &&
           protocol == NETLINK_NETFILTER && dup2(ours, theirs) >= 0;
}

static int call_library(void *context, void *result)
{
    (void)result;
    const struct request *request = context;
    void *library = dlopen("libnftables.so.1", RTLD_LAZY);
    if (!library)
        answer(FAILED, dlerror());
#define NFT(name) ((__typeof__(name) *)find_symbol(library, #name))

    int lowest_free = dup(NETLINK_FD);
    close(lowest_free);
    struct nft_ctx *nft = NFT(nft_ctx_new)(NFT_CTX_DEFAULT);
    if (!nft || !replace_socket(lowest_free, NETLINK_FD) || NFT(nft_ctx_buffer_output)(nft) != 0 ||
        NFT(nft_ctx_buffer_error)(nft) != 0)
        answer(FAILED, "its library cannot be set up");
    if (request->json)
        NFT(nft_ctx_output_set_flags)(nft, NFT_CTX_OUTPUT_JSON);
    if (NFT(nft_run_cmd_from_buffer)(nft, request->commands) != 0)
        answer(FAILED, NFT(nft_ctx_get_error_buffer)(nft));
    answer(DONE, NFT(nft_ctx_get_output_buffer)(nft));
}

/* To be freed. NULL without memory. */
static char *read_text(int fd)
{
    struct stat status;
    char *text = fstat(fd, &status) == 0 ? calloc((size_t)status.st_size + 1, 1) : NULL;
    if (text && pread(fd, text, (size_t)status.st_size, 0) == status.st_size)
        return text;
    free(text);
    return NULL;
}

static char *take_answer(const struct child *child, int fd, struct error *error)
{
    if (child->timed_out) {
        error_set(error, EXIT_FAILURE, "no answer within %d s", TIMEOUT_SECONDS);
        return NULL;
    }
    int status_code = WIFEXITED(child->status) ? WEXITSTATUS(child->status) : EXIT_FAILURE;
    char *text = read_text(fd);
    if (text && status_code == DONE)
        return text;
    const char *why = !text                   ? "out of memory"
                      : status_code == FAILED ? text
                                              : "its library has crashed";
    error_set(error, EXIT_FAILURE, "%.*s", (int)strcspn(why, "\n"), why);
    free(text);
    return NULL;
}

char *nftables_in_child(int netlink, const char *commands, bool json, struct error *error)
{
    while (recv(netlink, NULL, 0, MSG_DONTWAIT) >= 0) /* what an earlier child has left unread */
        continue;
    int fd = memfd_create("answer", MFD_CLOEXEC);
    if (fd < 0) {
        error_set(error, EXIT_FAILURE, "nftables: cannot make a file in memory: %m");
        return NULL;
    }
    struct child child = {0};
    struct child_job job = {.name = "dtlsvpn-nft",
                            .run = call_library,
                            .context = &(struct request){commands, json},
                            .timeout = TIMEOUT_SECONDS * SECOND,
                            .fds = {netlink, fd},
                            .fd_count = 2};
    char *text = NULL;
    if (child_start(&child, NULL, &job, error)) {
        child_wait(&child, NEVER);
        child_release(&child);
        text = take_answer(&child, fd, error);
    }
    if (!text)
        error_prefix(error, "nftables");
    close(fd);
    return text;
}
