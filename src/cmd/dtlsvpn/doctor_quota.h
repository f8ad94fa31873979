/* Which of a client's links `dtlsvpn doctor` must leave alone for their quotas. */
#pragma once

#include "doctor.h"

/* Puts the patterns of those into `links`, and returns their count. Reports the quotas that are
 * spent, and notes the other links as not checked. */
size_t doctor_quota_list_barred(struct doctor *doctor, char *links[QUOTAS_MAX]);
