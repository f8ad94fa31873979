/* The checks that go by what a running daemon says, or by what a dead one has left. */
#include "doctor.h"
#include "orphaned_kill_switch.h"

#include "dtlsvpn/dtls/extension.h"

#include <unistd.h>

void doctor_judge_protocol(const char *peer, json_int_t protocol)
{
    if (protocol > 0 && protocol < TUNNEL_VERSION)
        finding_report("versions",
                       (struct remedy){.advice = "upgrade dtlsvpn there, and restart it"},
                       "%s speaks version %d of the protocol and this end version %d, so the "
                       "tunnel lacks the newer features",
                       peer, (int)protocol, TUNNEL_VERSION);
}

void doctor_check_versions(struct doctor *doctor)
{
    bool is_server = strcmp(doctor_text(doctor->status, "role"), "server") == 0;
    if (!doctor->status) {
        if (doctor->config && doctor->config->role == ROLE_SERVER)
            doctor_report_skip(&doctor->report, "versions",
                               "only a running server knows those of its clients");
        return;
    }
    if (strcmp(doctor_text(doctor->invocation, "version"), PACKAGE_VERSION) != 0) {
        finding_report("versions", (struct remedy){.advice = "restart the daemon"},
                       "the running daemon is not of the version that is installed");
        return;
    }
    size_t i;
    const json_t *peer;
    json_array_foreach (json_object_get(doctor->status, "peers"), i, peer)
        doctor_judge_protocol(is_server ? phrase("the client %s", doctor_text(peer, "name")).text
                                        : "the server",
                              json_integer_value(json_object_get(peer, "protocol")));
}

/* An older peer is the finding of doctor_check_versions(). */
void doctor_check_post_quantum(struct doctor *doctor)
{
    size_t i;
    const json_t *peer;
    if (doctor->config->post_quantum == POST_QUANTUM_OFF)
        return;
    json_array_foreach (json_object_get(doctor->status, "peers"), i, peer)
        if (json_integer_value(json_object_get(peer, "protocol")) >= TUNNEL_VERSION_KEY_EXCHANGE &&
            doctor_text(peer, "post_quantum")[0] == '\0')
            finding_report(
                "post-quantum",
                (struct remedy){.advice =
                                    "give both ends OpenSSL 3.5 or the same 'post-quantum-secret', "
                                    "or accept it with 'post-quantum = off'"},
                "a quantum computer could later read the tunnel to %s", doctor_text(peer, "name"));
}

void doctor_check_kill_switch(struct doctor *doctor)
{
    struct orphaned_kill_switch orphan;
    if (orphaned_kill_switch_find(&orphan)) {
        const char *name = orphan.profile.name;
        struct phrase command = phrase("dtlsvpn down%s%s", name[0] != '\0' ? " -- " : "", name);
        finding_report("kill-switch", (struct remedy){"start that daemon", command.text}, "%.*s",
                       (int)strcspn(orphan.message, ";"), orphan.message);
    } else if (geteuid() != 0 && !doctor->status) {
        doctor_report_skip(&doctor->report, "kill-switch",
                           "only root can see one that a daemon has left behind");
    }
}

static const json_t *server_peer(const struct doctor *doctor)
{
    return json_array_get(json_object_get(doctor->status, "peers"), 0);
}

bool doctor_has_settings(const struct doctor *doctor)
{
    return doctor_host(doctor, "findings") &&
           json_array_size(json_object_get(server_peer(doctor), "addresses")) > 0;
}

void doctor_check_tunnel(struct doctor *doctor)
{
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(doctor->status, "portals"), i, each)
        finding_report_message("links", doctor_text(each, "message"), "run `dtlsvpn portal`");
    json_array_foreach (json_object_get(doctor->status, "quotas"), i, each)
        if (doctor_text(each, "problem")[0] != '\0')
            finding_report_message("links",
                                   phrase("the quota of %s: %s", doctor_text(each, "link"),
                                          doctor_text(each, "problem"))
                                       .text,
                                   "correct that, or the profile's 'quota'");

    const char *state = doctor_text(server_peer(doctor), "state");
    const char *problem = doctor_text(server_peer(doctor), "problem");
    if (!doctor->status || strcmp(state, "up") == 0 || doctor->explained)
        return;
    finding_report_message(
        "tunnel",
        phrase("the tunnel is %s%s%s", state, problem[0] != '\0' ? ": " : "", problem).text,
        "if that lasts, read the daemon's log, and run `dtlsvpn doctor` on the server");
}

void doctor_check_client_networks(struct doctor *doctor)
{
    size_t i;
    const json_t *clash, *forward;
    json_array_foreach (doctor_host(doctor, "forwards"), i, forward)
        if (doctor_text(forward, "problem")[0] != '\0')
            finding_report_message(
                "networks",
                phrase("%s: %s", doctor_text(forward, "option"), doctor_text(forward, "problem"))
                    .text,
                "correct that option");
    if (!doctor_has_settings(doctor) && !doctor_is_rootless(doctor))
        doctor_report_skip(&doctor->report, "networks",
                           "only a daemon that has connected knows what the server sets");
    json_array_foreach (doctor_host(doctor, "findings"), i, clash)
        finding_report("networks", (struct remedy){.advice = doctor_text(clash, "advice")}, "%s",
                       doctor_text(clash, "problem"));
}
