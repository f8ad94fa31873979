/* Finds the UDP datagram in a captured frame. */
#pragma once

#include "dtlsvpn/base/address.h"

struct datagram {
    struct endpoint source;
    struct endpoint destination;
    size_t header_size;    /* of IP and UDP */
    size_t size;           /* of the payload as it was sent; DATAGRAM_MAX at most */
    struct bytes captured; /* as much of the payload as the frame holds */
    bool fragmented;       /* the frame holds its first fragment */
    bool may_fragment;     /* IPv4 without don't-fragment */
};

enum frame_kind {
    FRAME_OTHER,
    FRAME_DATAGRAM,
    FRAME_LATER_FRAGMENT, /* of a UDP datagram; it shows no ports */
};

/* `link_type` is one of libpcap's DLT_ values. */
bool frame_link_is_known(int link_type);

/* `datagram` is valid for FRAME_DATAGRAM only. */
enum frame_kind frame_read(int link_type, struct bytes frame, struct datagram *datagram);
