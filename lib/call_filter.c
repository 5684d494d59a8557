#include "lib/call_filter.h"

#include <errno.h>

static int rules_add(scmp_filter_ctx filter, const struct call_rule *rules)
{
    int r = 0;
    for (const struct call_rule *rule = rules; rule->count > 0; rule++)
        for (size_t i = 0; i < rule->count && r == 0; i++)
            r = seccomp_rule_add_array(filter, rule->action, rule->calls[i], rule->condition.op != 0, &rule->condition);
    return r;
}

int call_filter_install(uint32_t otherwise, const struct call_rule *const *lists)
{
    scmp_filter_ctx filter = seccomp_init(otherwise);
    if (!filter)
        return -ENOMEM;
    /* Otherwise every refusal of the kernel's is reported as ECANCELED. */
    int r = seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    for (; *lists && r == 0; lists++)
        r = rules_add(filter, *lists);
    if (r == 0)
        r = seccomp_load(filter);
    seccomp_release(filter);
    return r;
}
