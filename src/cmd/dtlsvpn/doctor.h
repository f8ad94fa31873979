/* What the checks of `dtlsvpn doctor` share. To add one, write a doctor_check that calls
 * finding_report(), and give it a row in doctor.c and in doc/doctor.md. */
#pragma once

#include "command.h"
#include "doctor_report.h"

#include "dtlsvpn/host/io/control_folder.h"

/* One end of a tunnel. */
struct doctor {
    const struct arguments *arguments;
    struct control_path file;   /* empty if unknown */
    struct control_path socket; /* empty if no daemon is known */
    json_t *invocation;         /* the daemon's answers; NULL for none */
    json_t *status;
    struct config *config; /* NULL if it cannot be read */
    struct doctor_report report;
    bool explained; /* a finding says why the tunnel cannot be up */
};

typedef void doctor_check(struct doctor *doctor);

/* In doctor_load.c */

/* The daemons that the command line means, or else the files. Free the list in any case. */
MUST_CHECK bool doctor_find_ends(const struct arguments *arguments, struct control_list *ends,
                                 struct error *error);
doctor_check doctor_ask_daemon;
doctor_check doctor_load_config;

/* In doctor_daemon.c */
doctor_check doctor_check_versions;
doctor_check doctor_check_post_quantum;
doctor_check doctor_check_kill_switch;
doctor_check doctor_check_tunnel;
doctor_check doctor_check_client_networks;

/* In doctor_server.c */
doctor_check doctor_check_forwarding;
doctor_check doctor_check_firewall;
doctor_check doctor_check_server_networks;
doctor_check doctor_check_server_mtu;

/* In doctor_links.c and doctor_dns.c */
doctor_check doctor_check_links;
doctor_check doctor_check_dns;

/* In doctor_mtu.c. Reports a finding unless a packet of `tunnel_mtu` bytes fits into `outer_mtu`,
 * which is that of `what`. */
void doctor_judge_mtu(const struct config *config, unsigned tunnel_mtu, const char *what,
                      unsigned outer_mtu, uint16_t ip_version);
/* That of the running daemon's device, or 0. */
unsigned doctor_tunnel_mtu(const struct doctor *doctor);

/* Reports a finding if `peer` is an older dtlsvpn. 0 stands for another implementation. */
void doctor_judge_protocol(const char *peer, json_int_t protocol);

/* Whether a client's daemon has been told its networks and name servers. */
bool doctor_has_settings(const struct doctor *doctor);

/* Empty unless it is a string. */
static inline const char *doctor_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

/* A member of the status's `host`, which is the daemon's host plan. */
static inline const json_t *doctor_host(const struct doctor *doctor, const char *key)
{
    return json_object_get(json_object_get(doctor->status, "host"), key);
}

/* Whether the daemon is that of `dtlsvpn run` or `dtlsvpn forward`, and has no part in the host. */
static inline bool doctor_is_rootless(const struct doctor *doctor)
{
    return json_is_true(doctor_host(doctor, "rootless"));
}
