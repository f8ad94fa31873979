/* What is mixed into the traffic keys against a quantum computer: doc/post-quantum.md. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum post_quantum_policy { POST_QUANTUM_AUTO, POST_QUANTUM_REQUIRED, POST_QUANTUM_OFF };

enum post_quantum {
    POST_QUANTUM_NONE,
    POST_QUANTUM_PSK,    /* the client's stored secret */
    POST_QUANTUM_ML_KEM, /* with X25519, and with the stored secret if there is one */
};

/* NULL for none. */
static inline const char *post_quantum_name(enum post_quantum protection)
{
    return protection == POST_QUANTUM_ML_KEM ? "ml-kem-768"
           : protection == POST_QUANTUM_PSK  ? "psk"
                                             : NULL;
}

/* Whether this host's OpenSSL has it. */
bool post_quantum_has_ml_kem(void);
