/* Seccomp filters, put together from lists of system calls. */
#pragma once

#include <seccomp.h>
#include <stddef.h>
#include <stdint.h>

/* One action for several calls. A list of rules ends with an empty one. */
struct call_rule {
    uint32_t action;
    const int *calls;
    size_t count;
    struct scmp_arg_cmp condition; /* If it has an operator, the rule holds only for such an argument. */
};

#define CALLS(...) (const int[]){ __VA_ARGS__ }, sizeof((const int[]){ __VA_ARGS__ }) / sizeof(int)

/* Conditions on the argument of that index, from 0. */
#define ARGUMENT_IS(index, value) ARGUMENT_BITS(index, UINT32_MAX, value)
#define ARGUMENT_LACKS(index, flags) ARGUMENT_BITS(index, flags, 0)
#define ARGUMENT_BITS(index, mask, value) .condition = { index, SCMP_CMP_MASKED_EQ, mask, value }

/* Binds this thread, and every thread and program that it starts later. `lists` ends with NULL, and a call that none of
 * them names gets `otherwise`. */
int call_filter_install(uint32_t otherwise, const struct call_rule *const *lists);
