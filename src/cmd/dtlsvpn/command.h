/* The commands, and what the command line gives them. */
#pragma once

#include "dtlsvpn/config/ini.h"

struct arguments {
    const char *operand;        /* a client's or a profile's name, or a file */
    const char *second_operand; /* NULL for the default */
    const char *directory;      /* the server's folder */
    const char *output;         /* NULL for the default */
    const char *control;        /* NULL to find the daemon */
    const char *layers;         /* NULL for the default */
    const char *suites;         /* NULL for the default */
    const char *request;        /* NULL to make the keys here */
    const char *interface;      /* NULL to choose one */
    char *const *program;       /* what follows `--`, up to a NULL; NULL for the default */
    const char *tcti;
    const char *pcrs;
    const char *passphrase_file;
    const char *timeout; /* NULL for the default */
    bool tpm;
    bool passphrase;
    bool recovery;
    bool full_tunnel;
    bool replace;
    bool allow_hooks;
    bool json;
    bool watch;
    bool http;
    bool finish;
    bool force;
    bool cancel;
    bool verbose;
    bool quiet;
    struct ini settings; /* the options that become lines of a file */
    struct ini repeated; /* those that may be repeated, as they were given */
    int exit_status;     /* of a command that succeeds in running a program */
};

/* The values of one option in `files`, in order. */
MUST_CHECK bool arguments_list(const struct arguments *arguments, const char *option,
                               const char *values[LAYERS_MAX], size_t *count, struct error *error);

typedef bool command_function(struct arguments *arguments, struct error *error);

/* These work on the server's folder. */
command_function command_init;
command_function command_add;
command_function command_revoke;
command_function command_list;
command_function command_rotate;

/* This is for a router in front of several servers. */
command_function command_balancer;

/* These make a device's keys, and then its profile. */
command_function command_request;
command_function command_accept;

/* This installs a profile that has come from elsewhere. */
command_function command_import;

/* These start a tunnel of their own, and need no root. */
command_function command_run;
command_function command_forward;

/* These talk to a daemon. */
command_function command_profiles;
command_function command_status;
command_function command_metrics;
command_function command_events;
command_function command_reload;
command_function command_down;
command_function command_portal;
command_function command_bypass;

/* This checks an end, with or without its daemon. */
command_function command_doctor;

/* These work on any file. */
command_function command_seal;
command_function command_unseal;
