/* The kernel does not say, but only the opener counts its SYN among the bytes that were acked.
 *
 * This needs the kernel's own struct tcp_info, which cannot stand beside libnl's headers. */
#include "tcp_opener.h"

#include <linux/tcp.h>
#include <string.h>

bool tcp_was_opened_here(struct bytes tcp_info, uint32_t queued)
{
    struct tcp_info info = {0};
    memcpy(&info, tcp_info.data, MIN(tcp_info.size, sizeof info));
    uint64_t in_flight = queued - info.tcpi_notsent_bytes;
    return info.tcpi_bytes_acked + in_flight == info.tcpi_bytes_sent - info.tcpi_bytes_retrans + 1;
}
