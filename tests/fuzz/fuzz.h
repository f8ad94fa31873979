/* The fuzz targets. Each gives hostile bytes to a part of the product, in this process alone, and
 * asserts what must hold whatever they are. doc/testing.md says how to run them.
 *
 * A target takes its choices off the front of its input. It returns whether the product accepted
 * the rest, which shows that a corpus still gets past the first check. */
#pragma once

#include "../unit/suite.h"

#include "dtlsvpn/base/cursor.h"

#include <stdio.h>
#include <stdlib.h>

typedef bool fuzz_target(struct reader *input);

fuzz_target fuzz_record, fuzz_padding, fuzz_hello;                   /* records.c */
fuzz_target fuzz_heartbeat, fuzz_routability, fuzz_message;          /* messages.c */
fuzz_target fuzz_reassembly, fuzz_segment, fuzz_coalesce;            /* packets.c */
fuzz_target fuzz_filter;                                             /* packets.c */
fuzz_target fuzz_config, fuzz_key_request, fuzz_answer, fuzz_sealed; /* files.c */
fuzz_target fuzz_firewall, fuzz_name_servers;                        /* host_texts.c */
fuzz_target fuzz_capture, fuzz_conversation;                         /* captures.c */
fuzz_target fuzz_settings, fuzz_hook_event, fuzz_servers;            /* ipc.c */
fuzz_target fuzz_status;                                             /* status.c */
fuzz_target fuzz_handshake, fuzz_connection;                         /* connection.c */
fuzz_target fuzz_key_exchange;                                       /* key_exchange.c */
fuzz_target fuzz_transport;                                          /* transport.c */
fuzz_target fuzz_stream, fuzz_proxy_answer;                          /* streams.c */
fuzz_target fuzz_usage;                                              /* usage.c */
fuzz_target fuzz_advertisement, fuzz_nat64_report;                   /* nat64.c */
fuzz_target fuzz_socks, fuzz_forward_spec;                           /* forward.c */

struct target {
    const char *name; /* also of its file in corpus/ */
    fuzz_target *run;
};

extern const struct target targets[];
extern const size_t target_count;

/* All that is left of the input. */
struct bytes take_rest(struct reader *input);
/* Two bytes of length, and that many bytes or as many as are left. */
struct bytes take_part(struct reader *input);

/* Exactly `size` bytes, so that ASan sees a step outside: those of `start`, and then zeros. To be
 * freed. */
struct span exact_memory(struct bytes start, size_t size);
struct span exact_copy(struct bytes bytes);
bool same_bytes(struct bytes a, struct bytes b);
void expect_inside(struct bytes part, struct bytes whole);

/* For what takes only a path. Close `fd`. */
struct memory_file {
    int fd;
    char path[32];
};

struct memory_file memory_file_of(struct bytes content);
