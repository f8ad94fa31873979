/* Converts ASN.1 dates. */
#include "dtlsvpn/dtls/validity.h"

#include <time.h>

enum { DAY_SECONDS = 24 * 60 * 60 };

int64_t validity_unix_time(const ASN1_TIME *time)
{
    static const struct tm epoch = {.tm_year = 70, .tm_mday = 1};
    struct tm date;
    int days, seconds;
    if (!ASN1_TIME_to_tm(time, &date) || !OPENSSL_gmtime_diff(&days, &seconds, &epoch, &date))
        return 0;
    return (int64_t)days * DAY_SECONDS + seconds;
}
