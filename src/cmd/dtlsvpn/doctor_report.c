/* The report is JSON, and the text is made from that. */
#include "doctor.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/dtls/extension.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdarg.h>
#include <sys/utsname.h>

/* A path or a link's name is any bytes, and JSON takes only UTF-8. */
static json_t *text_json(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (string || !text)
        return string;
    struct phrase plain = phrase("%s", text);
    for (char *at = plain.text; *at != '\0'; at++)
        if (!isascii((unsigned char)*at))
            *at = '?';
    return json_string(plain.text);
}

static void collect(void *context, const struct finding *finding)
{
    struct doctor_report *report = context;
    json_t *object = json_pack(
        "{ss so so so}", "check", finding->check, "problem", text_json(finding->problem), "advice",
        text_json(finding->remedy.advice), "command", text_json(finding->remedy.command));
    json_object_set_new(
        report->findings,
        phrase("%s %s", doctor_text(object, "problem"), doctor_text(object, "command")).text,
        object);
}

bool doctor_report_begin(struct doctor_report *report, struct error *error)
{
    *report = (struct doctor_report){json_object(), json_array(), json_array()};
    if (report->findings && report->skipped && report->links) {
        finding_collect(collect, report);
        return true;
    }
    json_decref(report->findings);
    json_decref(report->skipped);
    json_decref(report->links);
    return fail(error, "out of memory");
}

void doctor_report_skip(struct doctor_report *report, const char *check, const char *format, ...)
{
    struct phrase reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    json_array_append_new(report->skipped,
                          json_pack("{ss so}", "check", check, "reason", text_json(reason.text)));
}

void doctor_report_way(struct doctor_report *report, const struct doctor_way *way)
{
    json_array_append_new(report->links,
                          json_pack("{so ss so sb ss? so so}", "interface", text_json(way->link),
                                    "transport", transport_name(way->transport), "remote",
                                    text_json(way->remote), "works", !way->failure, "error",
                                    way->failure, "rtt_ms",
                                    way->failure ? json_null() : json_real(way->rtt_ms), "mtu",
                                    way->mtu > 0 ? json_integer(way->mtu) : json_null()));
}

static json_t *system_json(void)
{
    static const char key[] = "PRETTY_NAME=";
    FILE *in = fopen("/etc/os-release", "re");
    json_t *name = NULL;
    for (char line[256]; in && !name && fgets(line, sizeof line, in);) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *value = line + strlen(key);
        value += *value == '"';
        value[strcspn(value, "\"\n")] = '\0';
        name = text_json(value);
    }
    if (in)
        fclose(in);
    return name ?: json_null();
}

static json_t *versions_json(const char *daemon)
{
    struct utsname host = {0};
    uname(&host);
    return json_pack("{ss ss? si ss so so so}", "dtlsvpn", PACKAGE_VERSION, "daemon", daemon,
                     "protocol", TUNNEL_VERSION, "openssl", OpenSSL_version(OPENSSL_VERSION_STRING),
                     "kernel", text_json(host.release), "machine", text_json(host.machine),
                     "system", system_json());
}

PRINTF_LIKE(1) static void print_line(const char *format, ...)
{
    char line[2 * sizeof(struct phrase)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    output_text(line, stdout);
    putchar('\n');
}

static void print_heading(const json_t *all, const struct doctor_heading *heading)
{
    const json_t *versions = json_object_get(all, "versions");
    const char *system = doctor_text(versions, "system");
    print_line("dtlsvpn " PACKAGE_VERSION ", protocol %d, OpenSSL %s, Linux %s %s%s%s",
               TUNNEL_VERSION, doctor_text(versions, "openssl"), doctor_text(versions, "kernel"),
               doctor_text(versions, "machine"), system[0] != '\0' ? ", " : "", system);
    print_line("%s %s: %s%s", heading->role ?: "file", heading->file ?: "(unknown)",
               heading->running ? "run by dtlsvpnd " : "no daemon answers",
               heading->running ? heading->daemon_version ?: "of an older version" : "");
}

static void print_way(const json_t *way)
{
    json_int_t mtu = json_integer_value(json_object_get(way, "mtu"));
    struct phrase result = phrase("fails (%s)", doctor_text(way, "error"));
    if (json_is_true(json_object_get(way, "works")))
        result = phrase("works, rtt %.1f ms%s", json_real_value(json_object_get(way, "rtt_ms")),
                        mtu > 0 ? phrase(", path MTU %d", (int)mtu).text : "");
    print_line("  %s, %s to %s: %s", doctor_text(way, "interface"), doctor_text(way, "transport"),
               doctor_text(way, "remote"), result.text);
}

static void print_finding(const json_t *finding)
{
    const char *advice = doctor_text(finding, "advice"), *command = doctor_text(finding, "command");
    putchar('\n');
    print_line("%s: %s", doctor_text(finding, "check"), doctor_text(finding, "problem"));
    if (command[0] != '\0')
        print_line("  run: %s", command);
    if (advice[0] != '\0')
        print_line("  %s: %s", command[0] != '\0' ? "or" : "remedy", advice);
}

/* Checks that were left out for one reason share a line. */
static void print_skipped(const json_t *skipped)
{
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        const json_t *each = json_array_get(skipped, i);
        const char *reason = doctor_text(each, "reason");
        printf("%s  %s", i == 0 ? "\nNot checked:\n" : "", doctor_text(each, "check"));
        while (strcmp(reason, doctor_text(json_array_get(skipped, i + 1), "reason")) == 0)
            printf(", %s", doctor_text(json_array_get(skipped, ++i), "check"));
        print_line(": %s", reason);
    }
}

static void print_text(const json_t *all, const struct doctor_heading *heading)
{
    const json_t *findings = json_object_get(all, "findings"), *each;
    const json_t *skipped = json_object_get(all, "skipped");
    size_t i, count = json_array_size(findings);
    print_heading(all, heading);
    json_array_foreach (json_object_get(all, "links"), i, each)
        print_way(each);
    json_array_foreach (findings, i, each)
        print_finding(each);
    print_skipped(skipped);
    if (count > 0)
        printf("\n%zu problem%s found.\n", count, count == 1 ? "" : "s");
    else
        printf("\nNo problem found%s.\n", json_array_size(skipped) > 0 ? " in the rest" : "");
}

bool doctor_report_end(struct doctor_report *report, const struct doctor_heading *heading,
                       bool as_json)
{
    finding_collect(NULL, NULL);
    json_t *findings = json_array(), *each;
    const char *key;
    json_object_foreach (report->findings, key, each)
        json_array_append(findings, each);
    bool healthy = json_object_size(report->findings) == 0;
    json_t *all = json_pack("{so ss? so sb so so so}", "versions",
                            versions_json(heading->daemon_version), "role", heading->role, "file",
                            text_json(heading->file), "running", heading->running, "links",
                            report->links, "findings", findings, "skipped", report->skipped);
    if (as_json) {
        json_dumpf(all, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
        putchar('\n');
    } else {
        print_text(all, heading);
    }
    json_decref(all);
    json_decref(report->findings);
    return healthy;
}
