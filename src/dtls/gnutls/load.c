/* Loads GnuTLS and libgcrypt, once. */
#include "library.h"
#include "state.h"

#include <dlfcn.h>

struct gnu_functions gnu;
struct gcry_functions gcry;

struct problem {
    char text[256]; /* empty after success */
};

static struct problem gcry_problem, gnu_problem;

/* `names` has a name for each pointer in `table`, and a blank after each. */
static bool load_functions(const char *file, const char *names, void *table,
                           struct problem *problem)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    bool loaded = library != NULL;
    char name[64];
    for (int size; loaded && sscanf(names, "%63s%n", name, &size) == 1; names += size) {
        void *function = dlsym(library, name);
        table = mempcpy(table, &function, sizeof function);
        loaded = function != NULL;
    }
    if (!loaded)
        snprintf(problem->text, sizeof problem->text, "%s", dlerror());
    return loaded;
}

static void load_libgcrypt(void)
{
#define GCRY_NAME(name) "gcry_" #name " "
    if (!load_functions("libgcrypt.so.20", GCRY_FUNCTIONS(GCRY_NAME), &gcry, &gcry_problem))
        return;
    if (!gcry.check_version("1.8.0"))
        gcry_problem = (struct problem){"libgcrypt is older than 1.8"};
    gcry.control(GCRYCTL_DISABLE_SECMEM, 0);
    gcry.control(GCRYCTL_INITIALIZATION_FINISHED, 0);
}

const struct primitives *gnu_load_ciphers(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_libgcrypt);
    return gcry_problem.text[0] == '\0' ? &gnu_primitives : NULL;
}

static void load_both(void)
{
#define GNU_NAME(name) "gnutls_" #name " "
    if (!load_functions("libgnutls.so.30", GNU_FUNCTIONS(GNU_NAME), &gnu, &gnu_problem))
        return;
    int result = gnu.global_init();
    if (result < 0)
        snprintf(gnu_problem.text, sizeof gnu_problem.text, "%s", gnu.strerror(result));
    else if (!gnu_load_ciphers())
        gnu_problem = gcry_problem;
}

const struct library_ops *gnu_load(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_both);
    if (gnu_problem.text[0] == '\0')
        return &gnu_ops;
    error_set(error, EXIT_FAILURE,
              "a 'gnutls:' suite needs GnuTLS and libgcrypt; install their libraries: %s",
              gnu_problem.text);
    return NULL;
}
