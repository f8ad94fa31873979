/* What can be wrong with a client's name servers. The daemon meets these as it sets the host up,
 * and `dtlsvpn doctor` sees their traces. */
#pragma once

#include "dtlsvpn/base/finding.h"

static inline void dns_report_out_of_reach(void)
{
    finding_report("dns", (struct remedy){.advice = "set 'dns' on the server"},
                   "the tunnel brings no name server, and those on the local network are out of "
                   "reach");
}

static inline void dns_report_not_redirected(const char *cause)
{
    finding_report("dns",
                   (struct remedy){.advice = "use a kernel with nftables, NAT and conntrack zones"},
                   "names may be looked up outside the tunnel too, since queries cannot be "
                   "redirected: %s",
                   cause);
}
