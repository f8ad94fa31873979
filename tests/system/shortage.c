/* For LD_PRELOAD: fails one allocation in each run, each time at a site that has not had its turn.
 *
 * $SHORTAGE_LEDGER names a file of 64 KiB, at first all zeros, which the processes and the runs
 * share. Its first byte is `y` while a failure is still to come, and the test sets that for each
 * run. A site is a place in the program's own code that allocates. With $SHORTAGE_IN_LIBRARIES, so
 * is each place that calls a library which does. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

enum { SITES_MAX = 8000 };

static struct ledger {
    atomic_char armed;
    size_t count;
    uintptr_t sites[SITES_MAX];
} * ledger;

static uintptr_t program_start, program_size;
static bool in_libraries;

/* The program comes first. */
static int find_program(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    program_start = object->dlpi_addr;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_LOAD)
            program_size = object->dlpi_phdr[i].p_vaddr + object->dlpi_phdr[i].p_memsz;
    return 1;
}

/* A sandbox may forbid files later. */
__attribute__((constructor)) static void map_ledger(void)
{
    dl_iterate_phdr(find_program, NULL);
    in_libraries = getenv("SHORTAGE_IN_LIBRARIES") != NULL;
    int fd = open(getenv("SHORTAGE_LEDGER") ?: "", O_RDWR | O_CLOEXEC);
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ledger == MAP_FAILED)
        abort();
    close(fd);
}

/* Its offset in the program, or 0. */
static uintptr_t site_at(uintptr_t address)
{
    uintptr_t offset = address - program_start;
    return offset < program_size ? offset : 0;
}

static _Unwind_Reason_Code find_site(struct _Unwind_Context *frame, void *context)
{
    uintptr_t *site = context;
    *site = site_at(_Unwind_GetIP(frame));
    return *site ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static uintptr_t innermost_site(void)
{
    uintptr_t site = 0;
    _Unwind_Backtrace(find_site, &site);
    return site;
}

static bool fails(const void *caller)
{
    if (!ledger || ledger->armed != 'y')
        return false;
    uintptr_t site = site_at((uintptr_t)caller) ?: in_libraries ? innermost_site() : 0;
    bool spared = site == 0 || ledger->count == SITES_MAX;
    for (size_t i = 0; i < ledger->count && !spared; i++)
        spared = ledger->sites[i] == site;
    if (spared || atomic_exchange(&ledger->armed, 'n') != 'y')
        return false;
    ledger->sites[ledger->count++] = site;
    char line[64]; /* for addr2line */
    int size = snprintf(line, sizeof line, "shortage at %#zx\n", (size_t)site - 1);
    (void)!write(STDERR_FILENO, line, (size_t)size);
    errno = ENOMEM;
    return true;
}

/* The body of a function that stands in for libc's. */
#define FAIL_OR_CALL(name, ...)                                                                    \
    static __typeof__(name) *next;                                                                 \
    if (!next)                                                                                     \
        *(void **)&next = dlsym(RTLD_NEXT, #name);                                                 \
    return fails(__builtin_return_address(0)) ? NULL : next(__VA_ARGS__)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
void *malloc(size_t size)
{
    FAIL_OR_CALL(malloc, size);
}

void *calloc(size_t count, size_t size)
{
    FAIL_OR_CALL(calloc, count, size);
}

void *realloc(void *memory, size_t size)
{
    FAIL_OR_CALL(realloc, memory, size);
}

void *reallocarray(void *memory, size_t count, size_t size)
{
    FAIL_OR_CALL(reallocarray, memory, count, size);
}

char *strdup(const char *text)
{
    FAIL_OR_CALL(strdup, text);
}

char *strndup(const char *text, size_t size)
{
    FAIL_OR_CALL(strndup, text, size);
}

FILE *open_memstream(char **text, size_t *size)
{
    FAIL_OR_CALL(open_memstream, text, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
