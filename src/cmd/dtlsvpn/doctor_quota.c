/* Takes each quota's usage from the daemon, or else from its file. */
#include "doctor_quota.h"

#include "daemon/supervisor/usage_file.h"

#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/io/clock.h"

/* No daemon counts the few kilobytes of our handshakes, so they must be far from the limit. */
enum { RESERVE_BYTES = 1000 * 1000 };

static bool ask_usage(const json_t *status, const struct quota *quota, uint64_t *bytes)
{
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(status, "quotas"), i, each) {
        if (strcmp(doctor_text(each, "link"), quota->link) != 0 ||
            strcmp(doctor_text(each, "period"), quota_period_name(quota->period) ?: "") != 0)
            continue;
        *bytes = (uint64_t)json_integer_value(json_object_get(each, "used_bytes"));
        return true;
    }
    return false;
}

static bool read_usage(const char *path, const struct quota *quota, uint64_t *bytes,
                       struct error *error)
{
    struct usage usage = {0};
    enum usage_file_state state = usage_file_read(path, &usage, error);
    int64_t now = usage_time_of(clock_calendar());
    if (state == USAGE_FILE_READ && now > usage.time)
        usage_set_time(&usage, quota->period, now);
    *bytes = usage.bytes;
    return state != USAGE_FILE_DAMAGED;
}

static bool is_barred(struct doctor *doctor, const struct quota *quota)
{
    struct usage_path path = usage_file_path(leak_filter_profile_of(doctor->file.text).name, quota);
    uint64_t used;
    struct error error;
    if (!ask_usage(doctor->status, quota, &used) && !read_usage(path.text, quota, &used, &error)) {
        doctor_report_skip(&doctor->report, "links", "the usage of %s is not known: %s: %s",
                           quota_text(quota).text, path.text, error.message);
        return true;
    }
    bool is_near = used + RESERVE_BYTES > quota->limit_bytes;
    if (used >= quota->limit_bytes)
        finding_report("links",
                       (struct remedy){.advice = "raise the profile's 'quota', and reload it"},
                       "%s is spent", quota_text(quota).text);
    else if (is_near)
        doctor_report_skip(&doctor->report, "links", "too little is left of %s",
                           quota_text(quota).text);
    doctor->explained |= used >= quota->limit_bytes;
    return is_near;
}

size_t doctor_quota_list_barred(struct doctor *doctor, char *links[QUOTAS_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < doctor->config->quota_count; i++)
        if (is_barred(doctor, &doctor->config->quotas[i]))
            links[count++] = doctor->config->quotas[i].link;
    return count;
}
