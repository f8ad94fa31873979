/* Targets for dtlsvpn-trace. */
#include "fuzz.h"

#include "../unit/trace_fixture.h"
#include "trace/capture.h"

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/dtls/session.h"

#include <signal.h>
#include <unistd.h>

enum { SCANT_MEMORY = 64 * 1024, AMPLE_MEMORY = 16 << 20, STEPS_MAX = 256 };

static bool trace(const char *path, const struct tracer_options *options)
{
    sigset_t signals; /* a capture blocks those that would end the fuzzer */
    sigprocmask(SIG_BLOCK, NULL, &signals);
    struct error error;
    struct capture *capture = capture_open_file(path, &error);
    struct tracer *tracer = tracer_new(options);
    bool done = capture && capture_run(capture, tracer, &error);
    tracer_finish(tracer);
    capture_close(capture);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return done;
}

/* Options, a key log and a capture file. */
bool fuzz_capture(struct reader *input)
{
    enum { AS_JSON = 1, SHORT_OF_MEMORY = 2 };
    uint8_t flags = read_u8(input);
    struct memory_file keys = memory_file_of(take_part(input));
    struct memory_file capture = memory_file_of(take_rest(input));
    char *output;
    size_t size;
    struct error error;
    struct tracer_options options = {.port = DEFAULT_PORT,
                                     .keylog = keylog_open(keys.path, &error),
                                     .memory_max =
                                         flags & SHORT_OF_MEMORY ? SCANT_MEMORY : AMPLE_MEMORY,
                                     .output = open_memstream(&output, &size),
                                     .json = flags & AS_JSON};
    bool done = trace(capture.path, &options);
    fclose(options.output);
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)output[i] < ' ' && output[i] != '\n')
            ck_abort_msg("a control character is in the output");
    free(output);
    keylog_close(options.keylog);
    close(keys.fd);
    close(capture.fd);
    return done;
}

static void run_step(struct fixture *fixture, struct test_session *session, struct reader *input)
{
    enum { HANDSHAKE, HELLO, SEALED, RAW, PAUSE, SKIP, STEP_COUNT };
    enum { UNDER_HANDSHAKE_KEYS = 0x80 };
    uint8_t step = read_u8(input) % STEP_COUNT;
    uint8_t number = read_u8(input);
    enum sender sender = number & 1;
    unsigned path = number >> 1;
    if (step == HANDSHAKE) {
        fixture_handshake(fixture, session, path);
    } else if (step == HELLO) {
        fixture_hello(fixture, session, sender, path);
    } else if (step == PAUSE) {
        fixture->now += MILLISECOND * number * number;
    } else if (step == SKIP && path < SLICE_BITS) {
        session->sequences[session->space][sender] ^= UINT64_C(1) << path;
    } else if (step == SKIP) {
        session->space = (uint8_t)(path - SLICE_BITS);
    } else {
        uint8_t type = read_u8(input);
        struct bytes content = take_part(input);
        content.size = MIN(content.size, (size_t)FIXTURE_DATAGRAM_MAX / 2);
        if (step == SEALED && (type & UNDER_HANDSHAKE_KEYS))
            content = test_session_encrypt_handshake(session, sender, type ^ UNDER_HANDSHAKE_KEYS,
                                                     content);
        else if (step == SEALED)
            content = test_session_encrypt(session, sender, type, content);
        fixture_capture(fixture, sender, path, content);
    }
}

/* A count of layers, and then steps by four handshakes of two clients. The tracer has the keys of
 * three, and so reads hostile plaintext. The fixture checks for JSON in order of time. */
bool fuzz_conversation(struct reader *input)
{
    static struct fixture fixture;
    static struct test_session sessions[4];
    uint8_t layer_count = read_u8(input);
    fixture_begin(&fixture, AMPLE_MEMORY);
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        sessions[i] = (struct test_session){.seed = (uint16_t)(1 + i),
                                            .instance = 1 + i / 2,
                                            .layer_count = layer_count,
                                            .version = i == 2 ? TUNNEL_VERSION_KEY_EXCHANGE - 1 : 0,
                                            .old_client = i == 2};
        test_session_init(&sessions[i]);
        if (i + 1 < COUNT_OF(sessions))
            fprintf(fixture.keylog, "%s\n", test_session_key_lines(&sessions[i]));
    }
    fixture_hello(&fixture, &sessions[0], UP, 0); /* or the summary would have no time */
    for (size_t count = 0; count < STEPS_MAX && input->left > 0; count++)
        run_step(&fixture, &sessions[read_u8(input) % COUNT_OF(sessions)], input);
    fixture_end(&fixture);
    bool moved = fixture_count(&fixture, "move") > 0;
    fixture_free(&fixture);
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        test_session_free(&sessions[i]);
    return moved;
}
