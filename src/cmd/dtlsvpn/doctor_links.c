/* Lists a client's ways to its server, has them tried, and says what has come of each. */
#include "doctor.h"
#include "doctor_lookup.h"
#include "doctor_probe.h"
#include "doctor_quota.h"

#include "dtlsvpn/config/privileged_settings.h"
#include "dtlsvpn/host/mark.h"

#include <cap-ng.h>
#include <stdlib.h>

struct survey {
    struct doctor *doctor;
    bool privileged;
    size_t barred_count; /* by quotas */
    struct uplink_policy policy;
    struct doctor_hosts hosts;
    struct config_host servers[HOSTS_MAX]; /* for a proxy to connect to */
    size_t server_count;
    struct probe probes[TRANSPORT_COUNT * PATHS_MAX];
    size_t probe_count;
    char without_carrier[IFNAMSIZ]; /* one such link, or empty */
};

static struct probe *find_probe(struct survey *survey, const char *link, enum transport transport)
{
    for (struct probe *each = survey->probes; each < survey->probes + survey->probe_count; each++)
        if (each->transport == transport && strcmp(each->link, link) == 0)
            return each;
    return NULL;
}

static bool has_quota(const struct config *config, const char *link)
{
    for (size_t i = 0; i < config->quota_count; i++)
        if (quota_covers(&config->quotas[i], link))
            return true;
    return false;
}

static void add_target(struct survey *survey, const struct target *target)
{
    const struct uplink *uplink = &target->uplink;
    enum transport transport = target->tcp ? TRANSPORT_TCP : TRANSPORT_UDP;
    struct probe *probe = find_probe(survey, uplink->name, transport);
    if (!probe && survey->probe_count == COUNT_OF(survey->probes))
        return;
    if (!probe) {
        probe = &survey->probes[survey->probe_count++];
        memcpy(probe->link, uplink->name, sizeof probe->link);
        probe->transport = transport;
        probe->measures_mtu =
            !target->tcp && !uplink->metered && !has_quota(survey->doctor->config, uplink->name);
    }
    struct targets *targets = &probe->attempt.targets;
    if (targets->count < COUNT_OF(targets->items))
        targets->items[targets->count++] = *target;
}

static void find_uplinks(const struct uplink_policy *policy, const struct doctor_host *host,
                         enum transport transport, struct uplink_list *links)
{
    struct endpoint remotes[SERVER_ADDRESSES_MAX];
    struct error ignored;
    for (size_t i = 0; i < host->count; i++)
        remotes[i] = (struct endpoint){host->addresses[i], host->host.ports[transport]};
    if (host->host.ports[transport] == 0 ||
        !uplinks_find(policy, remotes, host->count, links, &ignored))
        links->count = 0;
}

static void add_targets(struct survey *survey, const struct doctor_host *host,
                        enum transport transport)
{
    const struct config *config = survey->doctor->config;
    struct target target = {&host->host, .tcp = transport == TRANSPORT_TCP ? &config->tcp : NULL};
    struct uplink_list links;
    find_uplinks(&survey->policy, host, transport, &links);
    for (size_t i = 0; i < links.count; i++) {
        target.uplink = links.items[i];
        target.not_preferred = target.uplink.index != links.items[0].index;
        if (!target.uplink.carrier) {
            memcpy(survey->without_carrier, target.uplink.name, IFNAMSIZ);
        } else if (target_has_proxy(&target)) {
            for (size_t j = 0; j < survey->server_count; j++) {
                target.server = &survey->servers[j];
                if (target.server->ports[TRANSPORT_TCP] != 0)
                    add_target(survey, &target);
            }
        } else {
            add_target(survey, &target);
        }
    }
}

/* NULL unless a link would lead to the server, were it not for the profile's `exclude`. */
static const char *find_excluded(const struct survey *survey, struct uplink_list *links)
{
    struct uplink_policy any_link = survey->policy;
    any_link.exclude.count = 0;
    for (size_t i = 0; i < survey->hosts.count; i++) {
        for (enum transport each = 0; each < TRANSPORT_COUNT; each++) {
            find_uplinks(&any_link, &survey->hosts.items[i], each, links);
            if (links->count > 0)
                return links->items[0].name;
        }
    }
    return NULL;
}

static void explain_no_way(const struct survey *survey)
{
    struct uplink_list links;
    const char *excluded = find_excluded(survey, &links);
    bool has_address = false;
    for (size_t i = 0; i < survey->hosts.count; i++)
        has_address |= survey->hosts.items[i].count > 0;
    survey->doctor->explained = true;
    if (survey->without_carrier[0] != '\0')
        finding_report("links", (struct remedy){.advice = "plug it in, or join a network"},
                       "%s, the link to the server, has no carrier", survey->without_carrier);
    else if (excluded)
        finding_report("links", (struct remedy){.advice = "take it out of 'exclude'"},
                       "%s has a route to the server, but the profile's 'exclude' matches it",
                       excluded);
    else if (has_address)
        finding_report("links", (struct remedy){.advice = "join a network; see `ip route`"},
                       "no link has a route to the server");
}

static void list_probes(struct survey *survey)
{
    struct remedy remedy = {.advice = "check that name in the profile, and the name servers of "
                                      "the links that 'exclude' leaves"};
    doctor_look_up(survey->doctor, &survey->policy, survey->privileged, &survey->hosts);
    survey->policy.nat64 = &survey->hosts.nat64;
    for (size_t i = 0; i < survey->hosts.count; i++) {
        const struct doctor_host *host = &survey->hosts.items[i];
        if (host->count == 0 && survey->barred_count == 0)
            finding_report("links", remedy, "cannot look up %s: %s", host->host.name,
                           host->problem);
        else if (host->count == 0)
            doctor_report_skip(&survey->doctor->report, "links",
                               "%s was not found without the links of that quota", host->host.name);
        for (enum transport each = 0; each < TRANSPORT_COUNT; each++)
            add_targets(survey, host, each);
    }
    if (survey->probe_count == 0 && survey->barred_count == 0)
        explain_no_way(survey);
    else if (survey->without_carrier[0] != '\0')
        doctor_report_skip(&survey->doctor->report, "links", "%s has no carrier",
                           survey->without_carrier);
}

static void judge_mtu(struct doctor *doctor, const struct probe *probe)
{
    const struct statistics *stats = &probe->attempt.stats;
    unsigned tunnel_mtu = doctor_tunnel_mtu(doctor);
    if (stats->outcome.mtu == 0)
        doctor_report_skip(&doctor->report, "mtu", "%s: %s", probe->link,
                           probe->measures_mtu ? "the search did not finish"
                                               : "it is not searched for on a metered link");
    else if (tunnel_mtu == 0)
        doctor_report_skip(&doctor->report, "mtu",
                           "only a daemon that has connected knows what the server sets");
    else
        doctor_judge_mtu(doctor->config, tunnel_mtu,
                         phrase("the path through %s", probe->link).text, stats->outcome.mtu,
                         stats->target->uplink.remote.ip.version);
}

/* Returns its name. A refused handshake is the same on every way, so one finding is enough. */
static const char *report_failure(struct survey *survey, const struct probe *probe, bool *refused)
{
    const struct statistics *stats = &probe->attempt.stats;
    const struct probe *other = find_probe(
        survey, probe->link, probe->transport == TRANSPORT_UDP ? TRANSPORT_TCP : TRANSPORT_UDP);
    struct error error;
    const char *failure =
        attempt_diagnose(&probe->attempt, other && attempt_reached_server(&other->attempt), &error);
    bool is_refusal = stats->outcome.state == PING_HANDSHAKE_FAILED;
    if (!survey->privileged && stats->target->not_preferred && found_no_server(stats))
        doctor_report_skip(&survey->doctor->report, "links",
                           "only root can let answers in on %s past rp_filter", probe->link);
    else if (!is_refusal || !*refused)
        finding_report_message(
            "links",
            phrase("%s, %s: %s", probe->link, transport_name(probe->transport), error.message).text,
            target_has_proxy(stats->target) && !is_refusal
                ? "check the profile's 'proxy', and that it allows CONNECT to the 'tcp-port'"
                : "run `dtlsvpn doctor` on the server, and read its log");
    *refused |= is_refusal;
    return failure;
}

static void judge_probes(struct survey *survey)
{
    struct doctor *doctor = survey->doctor;
    bool refused = false, any_works = false, any_tried = false;
    for (const struct probe *probe = survey->probes; probe < survey->probes + survey->probe_count;
         probe++) {
        const struct statistics *stats = &probe->attempt.stats;
        if (!probe->finished) {
            doctor_report_skip(&doctor->report, "links", "%s, %s: %s", probe->link,
                               transport_name(probe->transport), probe->attempt.unsent.message);
            continue;
        }
        bool works = stats->received > 0;
        struct target_text remote = target_server_text(stats->target);
        doctor_report_way(
            &doctor->report,
            &(struct doctor_way){probe->link, probe->transport, remote.text,
                                 works ? NULL : report_failure(survey, probe, &refused),
                                 works ? statistics_mean_ms(stats) : 0, stats->outcome.mtu});
        doctor_judge_protocol("the server", stats->protocol);
        if (works && probe->transport == TRANSPORT_UDP)
            judge_mtu(doctor, probe);
        any_works |= works;
        any_tried = true;
    }
    doctor->explained |= any_tried && !any_works;
}

static void survey_links(struct survey *survey, char **excluded)
{
    struct doctor *doctor = survey->doctor;
    struct config *config = doctor->config;
    size_t count = survey->barred_count = doctor_quota_list_barred(doctor, excluded);
    for (size_t i = 0; i < config->exclude.count; i++)
        excluded[count++] = config->exclude.items[i];
    survey->policy = (struct uplink_policy){
        .exclude = {excluded, count},
        .metered = {config->metered.items, config->metered.count},
        .unmetered = {config->unmetered.items, config->unmetered.count},
        .tunnel_index = if_nametoindex(doctor_text(doctor->status, "interface")),
        .mark = MARK_BYPASS};
    survey->server_count = config_list_servers(&config->rotation, &config->tcp, survey->servers);
    list_probes(survey);
    struct error error;
    if (probes_run(survey->probes, survey->probe_count, config,
                   doctor->arguments->tcti ?: config->tcti, &error))
        judge_probes(survey);
    else
        doctor_report_skip(&doctor->report, "links", "%s", error.message);
}

/* Why no handshake should be made, or NULL. */
static const char *find_obstacle(const struct doctor *doctor, bool privileged)
{
    const struct config *config = doctor->config;
    if (!privileged && (config->full_tunnel || config->kill_switch == KILL_SWITCH_ON))
        return "only root can send past a full tunnel or a kill switch";
    if (!doctor->arguments->tcti && !tcti_is_local_tpm(config->tcti) &&
        !config_is_installed(doctor->file.text, config))
        return "the profile's 'tcti' is not this machine's TPM; if you trust it, give it as --tcti";
    return NULL;
}

void doctor_check_links(struct doctor *doctor)
{
    bool privileged =
        capng_get_caps_process() == 0 && capng_have_capability(CAPNG_EFFECTIVE, CAP_NET_ADMIN);
    const char *obstacle = find_obstacle(doctor, privileged);
    struct survey *survey = calloc(1, sizeof *survey);
    char **excluded = calloc(QUOTAS_MAX + doctor->config->exclude.count, sizeof *excluded);
    if (obstacle || !survey || !excluded) {
        doctor_report_skip(&doctor->report, "links", "%s", obstacle ?: "out of memory");
    } else {
        survey->doctor = doctor;
        survey->privileged = privileged;
        survey_links(survey, excluded);
    }
    free(excluded);
    free(survey);
}
