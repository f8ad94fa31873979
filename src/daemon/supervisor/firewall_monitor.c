/* Reads the firewall in a child, since a ruleset can be of any size: the supervisor neither waits
 * for it nor grows by it. The child's exit status is what it has found. */
#include "firewall_monitor.h"

#include "dtlsvpn/base/log.h"

#include <sys/wait.h>

enum { NO_RESULT = FIREWALL_KINDS_ALL + 1 };

static int survey(void *context, void *result)
{
    (void)result;
    const struct firewall_monitor *monitor = context;
    unsigned found = monitor->found;
    struct error ignored; /* then the kernel has no nftables */
    return firewall_survey_run(&monitor->survey, &found, &ignored) ? (int)found : NO_RESULT;
}

static void on_end(void *context)
{
    struct firewall_monitor *monitor = context;
    int status = monitor->child.status;
    int found = WIFEXITED(status) ? WEXITSTATUS(status) : NO_RESULT;
    if (found == 0 && monitor->found != 0)
        log_line("the firewall now lets the tunnel's packets pass");
    if (found <= FIREWALL_KINDS_ALL)
        monitor->found = (unsigned)found;
}

bool firewall_monitor_begin(struct firewall_monitor *monitor, const struct config *config)
{
    if (monitor->child.pid != 0)
        return false;
    monitor->survey.config = config;
    struct child_job job = {"dtlsvpn-survey", survey, on_end, .context = monitor};
    struct error ignored;
    return child_start(&monitor->child, monitor->loop, &job, &ignored);
}

void firewall_monitor_cancel(struct firewall_monitor *monitor)
{
    child_release(&monitor->child);
}
