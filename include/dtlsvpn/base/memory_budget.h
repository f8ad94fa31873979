/* A cap on the memory that many owners hold together. A NULL budget has no cap. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <stdlib.h>

struct budget {
    size_t left;
};

/* NULL if the budget or the system has too little. The memory is not cleared. */
MUST_CHECK static inline void *budget_alloc(struct budget *budget, size_t size)
{
    void *memory = !budget || size <= budget->left ? malloc(size) : NULL;
    if (budget && memory)
        budget->left -= size;
    return memory;
}

/* Accepts NULL for `memory`. */
static inline void budget_free(struct budget *budget, void *memory, size_t size)
{
    if (budget && memory)
        budget->left += size;
    free(memory);
}
