/* The list of targets, and what they share. */
#include "fuzz.h"

#include "dtlsvpn/base/log.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

const struct target targets[] = {
    {"advertisement", fuzz_advertisement},
    {"answer", fuzz_answer},
    {"capture", fuzz_capture},
    {"coalesce", fuzz_coalesce},
    {"config", fuzz_config},
    {"connection", fuzz_connection},
    {"filter", fuzz_filter},
    {"firewall", fuzz_firewall},
    {"handshake", fuzz_handshake},
    {"heartbeat", fuzz_heartbeat},
    {"hello", fuzz_hello},
    {"key-exchange", fuzz_key_exchange},
    {"key-request", fuzz_key_request},
    {"message", fuzz_message},
    {"name-servers", fuzz_name_servers},
    {"nat64-report", fuzz_nat64_report},
    {"hook-event", fuzz_hook_event},
    {"padding", fuzz_padding},
    {"proxy-answer", fuzz_proxy_answer},
    {"reassembly", fuzz_reassembly},
    {"record", fuzz_record},
    {"routability", fuzz_routability},
    {"sealed", fuzz_sealed},
    {"segment", fuzz_segment},
    {"servers", fuzz_servers},
    {"settings", fuzz_settings},
    {"status", fuzz_status},
    {"stream", fuzz_stream},
    {"transport", fuzz_transport},
    {"socks", fuzz_socks},
    {"forward-spec", fuzz_forward_spec},
    {"usage", fuzz_usage},
    {"conversation", fuzz_conversation},
};
const size_t target_count = COUNT_OF(targets);

struct bytes take_rest(struct reader *input)
{
    return read_bytes(input, input->left);
}

struct bytes take_part(struct reader *input)
{
    size_t size = read_u16(input);
    return read_bytes(input, MIN(size, input->left));
}

struct span exact_memory(struct bytes start, size_t size)
{
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): glibc gives memory of size 0 */
    struct span memory = {calloc(size, 1), size};
    if (!memory.data)
        abort();
    if (start.size > 0)
        memcpy(memory.data, start.data, MIN(start.size, size));
    return memory;
}

struct span exact_copy(struct bytes bytes)
{
    return exact_memory(bytes, bytes.size);
}

bool same_bytes(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

void expect_inside(struct bytes part, struct bytes whole)
{
    size_t offset = (uintptr_t)part.data - (uintptr_t)whole.data;
    ck_assert(part.size == 0 || (offset <= whole.size && part.size <= whole.size - offset));
}

struct memory_file memory_file_of(struct bytes content)
{
    struct memory_file file = {.fd = memfd_create("input", MFD_CLOEXEC)};
    ck_assert(write(file.fd, content.data, content.size) == (ssize_t)content.size);
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

/* The linker puts it in the place of log_line(), whose lines would be millions. */
PRINTF_LIKE(1) void word_and_forget(const char *format, ...) __asm__("__wrap_log_line");

void word_and_forget(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    ck_assert(vsnprintf(line, sizeof line, format, arguments) > 0);
    va_end(arguments);
}
