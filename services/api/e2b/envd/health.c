/* Whether a sandbox runs. Asking is no use of it: a paused one stays paused. */
#include "lib/cleanup.h"
#include "services/api/core/directory.h"
#include "services/api/e2b/control/sandbox_json.h"
#include "services/api/e2b/envd/envd.h"

int envd_health(struct e2b_request *request, struct error *err)
{
    CLEANUP(message_freep) Bus__Sandbox *record = NULL;
    int r = directory_read(&request->guest.sandbox, &record, err);
    if (r < 0)
        return r;
    if (e2b_state_of(record) != E2B_RUNNING)
        return error_refuse(err, ERROR_NOT_FOUND, "the sandbox is not running");
    return e2b_reply_status(request, 204, err);
}
