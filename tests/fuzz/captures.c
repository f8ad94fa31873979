/* Targets for dtlsvpn-trace. */
#include "fuzz.h"

#include "../unit/trace_scene.h"
#include "trace/capture.h"

#include "dtlsvpn/config/config.h"

#include <signal.h>
#include <unistd.h>

enum { SCANT_MEMORY = 64 * 1024, AMPLE_MEMORY = 16 << 20, STEPS_MAX = 256 };

static bool tell(const char *path, const struct tracer_options *options)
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
    bool done = tell(capture.path, &options);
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

static void play_step(struct scene *scene, struct actor *actor, struct reader *input)
{
    enum { HANDSHAKE, HELLO, SEALED, RAW, PAUSE, SKIP, STEP_COUNT };
    uint8_t step = read_u8(input) % STEP_COUNT;
    uint8_t number = read_u8(input);
    enum sender sender = number & 1;
    unsigned path = number >> 1;
    if (step == HANDSHAKE) {
        scene_handshake(scene, actor, path);
    } else if (step == HELLO) {
        scene_hello(scene, actor, sender, path);
    } else if (step == PAUSE) {
        scene->now += MILLISECOND * number * number;
    } else if (step == SKIP) {
        actor->sequences[sender] ^= UINT64_C(1) << path % 40;
    } else {
        uint8_t type = read_u8(input);
        struct bytes content = take_part(input);
        content.size = MIN(content.size, (size_t)SCENE_DATAGRAM_MAX / 2);
        scene_show(scene, sender, path,
                   step == RAW ? content : actor_encrypt(actor, sender, type, content));
    }
}

/* A count of layers, and then steps by four handshakes of two clients. The tracer has the keys of
 * three, and so reads hostile plaintext. The scene checks that it tells JSON, in order of time. */
bool fuzz_conversation(struct reader *input)
{
    static struct scene scene;
    static struct actor actors[4];
    uint8_t layer_count = read_u8(input);
    scene_begin(&scene, AMPLE_MEMORY);
    for (size_t i = 0; i < COUNT_OF(actors); i++) {
        actors[i] = (struct actor){
            .seed = (uint16_t)(1 + i), .instance = 1 + i / 2, .layer_count = layer_count};
        actor_init(&actors[i]);
        if (i + 1 < COUNT_OF(actors))
            fprintf(scene.keylog, "%s\n", actor_key_line(&actors[i]));
    }
    scene_hello(&scene, &actors[0], UP, 0); /* or the summary would have no time */
    for (size_t count = 0; count < STEPS_MAX && input->left > 0; count++)
        play_step(&scene, &actors[read_u8(input) % COUNT_OF(actors)], input);
    scene_end(&scene);
    bool moved = scene_count(&scene, "move") > 0;
    scene_free(&scene);
    for (size_t i = 0; i < COUNT_OF(actors); i++)
        actor_free(&actors[i]);
    return moved;
}
