/* Points the log to `dtlsvpn doctor` when traffic has not flowed for a while. */
#pragma once

#include "dtlsvpn/tunnel/status.h"

#include <ev.h>

struct doctor_hint {
    struct ev_loop *loop;
    bool is_server;
    bool has_flowed;
    bool given;      /* since traffic last flowed */
    usec_t given_at; /* 0 for never */
    ev_timer timer;
};

/* `hint` starts as zeros, and must not move. */
void doctor_hint_start(struct doctor_hint *hint, struct ev_loop *loop, bool is_server);
void doctor_hint_take_event(struct doctor_hint *hint, const struct event *event);
