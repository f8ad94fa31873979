/* Lines for a key log, in the format that Wireshark reads. */
#pragma once

#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/dtls/record_key.h"

/* Does nothing unless the options have a key log. */
void keylog_write(const struct dtls_options *options, const char *label,
                  const struct key_source *source);
