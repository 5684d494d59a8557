#include "services/vmm-worker/lifecycle/revoked.h"

#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/vmm-worker/db/sessions.h"

#include <string.h>

int revoked_add(struct revoked *revoked, const char *session_id)
{
    if (revoked_has(revoked, session_id))
        return 0;
    if (revoked->count == SESSIONS_MAX)
        memmove(revoked->ids, revoked->ids + 1, --revoked->count * sizeof(*revoked->ids));

    struct session_id *ids = reallocarray(revoked->ids, revoked->count + 1, sizeof(*ids));
    if (!ids)
        return -ENOMEM;
    revoked->ids = ids;
    text_copy(ids[revoked->count++].text, ID_SIZE, session_id);
    return 0;
}

bool revoked_has(const struct revoked *revoked, const char *session_id)
{
    for (size_t i = 0; i < revoked->count; i++)
        if (strcmp(revoked->ids[i].text, session_id) == 0)
            return true;
    return false;
}

void revoked_clear(struct revoked *revoked)
{
    free(TAKE(revoked->ids));
    revoked->count = 0;
}
