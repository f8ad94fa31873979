/* All of it uses SHA-256, whatever the suite. */
#include "key_schedule.h"

#include "library_ops.h"

#include <assert.h>

enum { LABEL_MAX = 32, SIGNED_PREFIX_SIZE = 64 };

static const struct primitives *primitives_of(const struct key_schedule *schedule)
{
    return library_primitives(schedule->handshake.suite->library);
}

bool key_schedule_start(struct key_schedule *schedule, const struct key_source *handshake)
{
    *schedule = (struct key_schedule){*handshake, .input_size = KEY_SCHEDULE_HASH_SIZE};
    return key_source_export(handshake, "EXPERIMENTAL dtlsvpn context",
                             (struct span){schedule->transcript, sizeof schedule->transcript}) &&
           key_source_export(handshake, "EXPERIMENTAL dtlsvpn secret",
                             (struct span){schedule->input, schedule->input_size});
}

bool key_schedule_add(struct key_schedule *schedule, struct bytes part)
{
    const struct bytes parts[] = {{schedule->transcript, sizeof schedule->transcript}, part};
    return primitives_of(schedule)->sha256(parts, COUNT_OF(parts), schedule->transcript);
}

uint8_t *key_schedule_kem_secret(struct key_schedule *schedule)
{
    schedule->input_size = sizeof schedule->input;
    return schedule->input + KEY_SCHEDULE_HASH_SIZE;
}

/* RFC 9261, 5.2.2. */
struct signed_content key_schedule_signed_content(const struct key_schedule *schedule)
{
    static const char label[] = "Exported Authenticator";
    struct signed_content content;
    memset(content.bytes, ' ', SIGNED_PREFIX_SIZE);
    memcpy(mempcpy(content.bytes + SIGNED_PREFIX_SIZE, label, sizeof label), schedule->transcript,
           sizeof schedule->transcript);
    return content;
}

/* RFC 5869, with the stored secret as its salt, and the label and the transcript as its info. */
static bool derive(const struct key_schedule *schedule, const struct pin *stored, const char *label,
                   struct span out)
{
    uint8_t info[LABEL_MAX + sizeof schedule->transcript];
    struct writer writer = writer_of(info, sizeof info);
    write_bytes(&writer, label, strlen(label));
    write_bytes(&writer, schedule->transcript, sizeof schedule->transcript);
    assert(!writer.failed);

    return primitives_of(schedule)->hkdf((struct bytes){stored->bytes, sizeof stored->bytes},
                                         (struct bytes){schedule->input, schedule->input_size},
                                         writer_bytes(&writer), out);
}

bool key_schedule_finished(const struct key_schedule *schedule, enum sender sender,
                           const struct pin *stored, uint8_t finished[KEY_SCHEDULE_HASH_SIZE])
{
    return derive(schedule, stored,
                  sender == SENT_BY_CLIENT ? "dtlsvpn client finished" : "dtlsvpn server finished",
                  (struct span){finished, KEY_SCHEDULE_HASH_SIZE});
}

bool key_schedule_traffic(const struct key_schedule *schedule, const struct pin *stored,
                          struct key_source *traffic)
{
    *traffic = schedule->handshake;
    return derive(schedule, stored, "dtlsvpn traffic",
                  (struct span){traffic->master_secret, sizeof traffic->master_secret});
}
