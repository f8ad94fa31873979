/* `dtlsvpn doctor`: runs every check that suits each end. */
#include "doctor.h"

#include "dtlsvpn/config/expiry.h"
#include "dtlsvpn/config/file_check.h"
#include "dtlsvpn/doctor/config_checks.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/state/receipts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void check_files(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    gid_t group;
    struct error error;
    if (!config) /* and its loader has said why */
        return;
    config_check_hooks(config);
    if (config->role == ROLE_SERVER)
        file_check_writers(config->clients_directory);
    if (!control_find_group(config->control_group, &group, &error))
        finding_report_message("files", error.message, "make that group");
}

static void check_clock(struct doctor *doctor)
{
    config_check_clock(doctor->config, doctor->file.text, calendar_read());
}

static void check_expiry(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    for (size_t i = 0; i < config->layer_count; i++)
        expiry_warn(i, &config->layers[i].identity, config->layers[i].authorities, time(NULL));
    config_check_client_expiry(config, time(NULL));
}

static void check_access(struct doctor *doctor)
{
    config_check_unrestricted(doctor->config);
}

static void check_rotation(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    if (json_is_false(json_object_get(json_object_get(doctor->status, "rotation"), "stored")))
        finding_report("rotation",
                       (struct remedy){.advice = "make the daemon's state folder writable"},
                       "what the server has announced is not stored, so a restart would lose it");
    if (config->role != ROLE_SERVER || config->rotation.id == 0)
        return;
    size_t waiting = 0;
    for (size_t i = 0; i < config->client_count; i++)
        waiting += receipts_wait_for(config, &config->clients[i]);
    if (waiting > 0)
        finding_report(
            "rotation", (struct remedy){.advice = "have those connect that `dtlsvpn list` shows"},
            "a rotation is under way, and %zu of the clients have yet to learn it", waiting);
    else
        finding_report("rotation", (struct remedy){.advice = "run `dtlsvpn rotate --finish`"},
                       "a rotation is under way, and every client is ready for it");
}

enum { SERVER = 1 << ROLE_SERVER, CLIENT = 1 << ROLE_CLIENT, BOTH = SERVER | CLIENT };

enum need { NEEDS_NOTHING, NEEDS_CONFIG };

static const struct check {
    const char *name;
    unsigned roles;
    enum need need;
    doctor_check *run;
} checks[] = {
    {"files", BOTH, NEEDS_NOTHING, check_files},
    {"clock", BOTH, NEEDS_CONFIG, check_clock},
    {"expiry", BOTH, NEEDS_CONFIG, check_expiry},
    {"access", SERVER, NEEDS_CONFIG, check_access},
    {"rotation", BOTH, NEEDS_CONFIG, check_rotation},
    {"forwarding", SERVER, NEEDS_CONFIG, doctor_check_forwarding},
    {"firewall", SERVER, NEEDS_CONFIG, doctor_check_firewall},
    {"networks", SERVER, NEEDS_CONFIG, doctor_check_server_networks},
    {"mtu", SERVER, NEEDS_CONFIG, doctor_check_server_mtu},
    {"kill-switch", BOTH, NEEDS_NOTHING, doctor_check_kill_switch},
    {"links", CLIENT, NEEDS_CONFIG, doctor_check_links},
    {"tunnel", CLIENT, NEEDS_NOTHING, doctor_check_tunnel},
    {"networks", CLIENT, NEEDS_NOTHING, doctor_check_client_networks},
    {"dns", CLIENT, NEEDS_CONFIG, doctor_check_dns},
    {"versions", BOTH, NEEDS_NOTHING, doctor_check_versions},
    {"post-quantum", BOTH, NEEDS_CONFIG, doctor_check_post_quantum},
};

/* BOTH if it is not known. */
static unsigned role_of(const struct doctor *doctor)
{
    if (doctor->config)
        return 1U << doctor->config->role;
    if (!doctor->status)
        return BOTH;
    return strcmp(doctor_text(doctor->status, "role"), "server") == 0 ? SERVER : CLIENT;
}

static void run_checks(struct doctor *doctor)
{
    unsigned role = role_of(doctor);
    for (const struct check *check = checks; check < checks + COUNT_OF(checks); check++) {
        if ((check->roles & role) != role)
            continue;
        if (check->need == NEEDS_CONFIG && !doctor->config)
            doctor_report_skip(&doctor->report, check->name, "the file could not be read");
        else
            check->run(doctor);
    }
    if (role == BOTH)
        doctor_report_skip(&doctor->report, "host", "it is not known which end this is");
}

static bool examine(struct arguments *arguments, const struct control_entry *end,
                    struct error *error)
{
    struct doctor doctor = {arguments, end->file, end->socket, .config = NULL};
    if (!doctor_report_begin(&doctor.report, error))
        return false;
    doctor_ask_daemon(&doctor);
    doctor_load_config(&doctor);
    run_checks(&doctor);
    unsigned role = role_of(&doctor);
    struct doctor_heading heading = {
        .role = role == BOTH ? NULL : (role == SERVER ? "server" : "client"),
        .file = doctor.file.text[0] != '\0' ? doctor.file.text : NULL,
        .running = doctor.status != NULL,
        .daemon_version = json_string_value(json_object_get(doctor.invocation, "version"))};
    if (!doctor_report_end(&doctor.report, &heading, arguments->json))
        arguments->exit_status = EXIT_FAILURE;
    config_free(doctor.config);
    json_decref(doctor.invocation);
    json_decref(doctor.status);
    return true;
}

bool command_doctor(struct arguments *arguments, struct error *error)
{
    struct control_list ends;
    bool done = doctor_find_ends(arguments, &ends, error);
    int here = open(".", O_PATH | O_CLOEXEC); /* each end is examined in its daemon's folder */
    for (size_t i = 0; done && i < ends.count; i++) {
        if (i > 0 && !arguments->json)
            putchar('\n');
        done = examine(arguments, &ends.items[i], error);
        (void)!fchdir(here);
    }
    if (here >= 0)
        close(here);
    control_list_free(&ends);
    return done;
}
