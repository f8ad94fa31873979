/* Our packet marks and connection marks. They lie in the top byte, and leave the other three to the
 * host's other tools. A whole byte, since a single bit would be set in many a tool's own number. */
#pragma once

#define MARK_MASK 0xff000000U

/* Routed by the host's own tables, past every tunnel. */
#define MARK_HOST 0x50000000U
/* The same, and let out by the leak filter: the daemons' own sockets. */
#define MARK_BYPASS 0x51000000U

/* Under this mask, both are MARK_HOST. */
#define MARK_ROUTING_MASK 0xfe000000U
