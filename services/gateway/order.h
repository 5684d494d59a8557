/* What the unprivileged half may ask of the root half. One packet each way, each of exactly its struct's size. */
#pragma once

#include <stdint.h>

enum order_type { ORDER_ATTACH, ORDER_COUNT_DENIED, ORDER_TYPE_COUNT };

struct order {
    uint32_t type;
    uint32_t slot;
};

struct order_result {
    int64_t value; /* The answer, or a negative errno. */
};
