/* libnftables is loaded only here. It ends its process at some errors, and with its own libraries
 * it would add 3 MiB to a daemon that needs it for moments. */
#include "nftables_child.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child's answer is one of these, then a text, then a zero byte. */
enum { DONE = '+', FAILED = '-' };

_Noreturn static void answer(int fd, char verdict, const char *text)
{
    dprintf(fd, "%c%s%c", verdict, text, '\0');
    _exit(EXIT_SUCCESS);
}

typedef void any_function(void);

static any_function *locate(void *library, const char *name, int answer_fd)
{
    any_function *function;
    void *address = dlsym(library, name);
    if (!address)
        answer(answer_fd, FAILED, "its library is too old");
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

_Noreturn static void be_child(int netlink, const char *commands, bool json, int answer_fd)
{
    void *library = dlopen("libnftables.so.1", RTLD_LAZY);
    if (!library)
        answer(answer_fd, FAILED, dlerror());
#define NFT(name) ((__typeof__(name) *)locate(library, #name, answer_fd))

    int lowest_free = dup(netlink);
    close(lowest_free);
    struct nft_ctx *nft = NFT(nft_ctx_new)(NFT_CTX_DEFAULT);
    if (!nft || !replace_socket(lowest_free, netlink) || NFT(nft_ctx_buffer_output)(nft) != 0 ||
        NFT(nft_ctx_buffer_error)(nft) != 0)
        answer(answer_fd, FAILED, "its library cannot be set up");
    if (json)
        NFT(nft_ctx_output_set_flags)(nft, NFT_CTX_OUTPUT_JSON);
    if (NFT(nft_run_cmd_from_buffer)(nft, commands) != 0)
        answer(answer_fd, FAILED, NFT(nft_ctx_get_error_buffer)(nft));
    answer(answer_fd, DONE, NFT(nft_ctx_get_output_buffer)(nft));
}

/* Closes the descriptor. */
static char *read_answer(int fd, struct error *error)
{
    FILE *in = fdopen(fd, "r");
    char *text = NULL;
    int verdict = in ? fgetc(in) : EOF;
    ssize_t size = verdict == EOF ? 0 : getdelim(&text, &(size_t){0}, '\0', in);
    bool whole = size > 0 && text[size - 1] == '\0';
    if (in)
        fclose(in);
    else
        close(fd);
    if (whole && verdict == DONE)
        return text;
    const char *why = whole ? text : "its library has crashed";
    error_set(error, EXIT_FAILURE, "nftables: %.*s", (int)strcspn(why, "\n"), why);
    free(text);
    return NULL;
}

char *nftables_in_child(int netlink, const char *commands, bool json, struct error *error)
{
    while (recv(netlink, NULL, 0, MSG_DONTWAIT) >= 0) /* what an earlier child has left unread */
        continue;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_set(error, EXIT_FAILURE, "nftables: cannot make a pipe: %m");
        return NULL;
    }
    /* A signal must neither cut the answer short nor reach the child. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t child = fork();
    if (child == 0)
        be_child(netlink, commands, json, ends[1]);
    int cause = errno;
    close(ends[1]);
    char *text = read_answer(ends[0], error);
    if (child > 0)
        waitpid(child, NULL, 0);
    else
        error_set(error, EXIT_FAILURE, "nftables: cannot start a process: %s", strerror(cause));
    sigprocmask(SIG_SETMASK, &before, NULL);
    return text;
}
