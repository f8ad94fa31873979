/* Targets for a quota's usage, as the privileged process reads it from a worker or from a file. */
#include "fuzz.h"

#include "daemon/supervisor/usage_file.h"

#include <unistd.h>

/* It can be taken into any period, and be reported from there. */
static void expect_usable(struct usage usage)
{
    for (enum quota_period period = QUOTA_DAY; period <= QUOTA_MONTH; period++) {
        ck_assert(usage_period_start(period, usage.time) <= usage.time &&
                  usage.time < usage_period_end(period, usage.time));
        struct usage moved = usage, again;
        usage_set_time(&moved, period, usage.previous_start);
        uint8_t memory[USAGE_REPORT_SIZE];
        struct writer writer = writer_of(memory, sizeof memory);
        usage_report_write(&writer, 1, &moved);
        uint32_t id;
        ck_assert(usage_report_read(writer_bytes(&writer), &id, &again));
        ck_assert(id == 1 && again.bytes == moved.bytes && again.time == moved.time);
    }
}

/* Whether it is a file, and then the file or the report. */
bool fuzz_usage(struct reader *input)
{
    struct usage usage;
    bool accepted;
    if (read_u8(input) & 1) {
        struct memory_file file = memory_file_of(take_rest(input));
        struct error error = {0};
        accepted = usage_file_read(file.path, &usage, &error) == USAGE_FILE_READ;
        ck_assert(accepted || error.message[0] != '\0');
        close(file.fd);
    } else {
        uint32_t id;
        accepted = usage_report_read(take_rest(input), &id, &usage);
    }
    if (accepted)
        expect_usable(usage);
    return accepted;
}
