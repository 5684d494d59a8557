#include "services/api/core/fork.h"

#include "lib/cleanup.h"
#include "services/api/core/directory.h"

#include <assert.h>

void fork_result_clear(struct fork_result *result)
{
    while (result->count > 0)
        message_free(result->children[--result->count]);
}

int fork_sandbox(const struct operation_caller *caller, struct sandbox_id parent, size_t count,
                 Bus__NetworkPolicy *network, Bus__Lifetime *lifetime, struct fork_result *out, struct error *err)
{
    assert(count >= 1 && count <= FORK_CHILDREN_MAX);
    struct sandbox_id ids[FORK_CHILDREN_MAX];
    const char *texts[FORK_CHILDREN_MAX];
    for (size_t i = 0; i < count; i++) {
        ids[i] = claim_child_id(caller->claim, i);
        texts[i] = ids[i].text;
    }
    Bus__Fork fork = BUS__FORK__INIT;
    fork.sandbox_ids = texts;
    fork.n_sandbox_ids = count;
    fork.network = network;
    fork.lifetime = lifetime;
    Bus__ActRequest act = BUS__ACT_REQUEST__INIT;
    act.action = BUS__OPERATION__ACTION__FORK;
    act.fork = &fork;

    CLEANUP(message_freep) Bus__Operation *operation = NULL;
    int r = operation_perform(caller, parent, &act, &operation, err);
    if (r < 0)
        return r;
    out->standstill_us = operation->standstill_us;
    for (size_t i = 0; i < count; i++) {
        struct sandbox_ref child = { .core = caller->core, .tenant = caller->tenant, .id = ids[i] };
        r = directory_read(&child, &out->children[out->count], err);
        if (r == 0)
            out->count++;
        else if (r != -ENOENT)
            return r;
    }
    return 0;
}
