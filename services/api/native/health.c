/* Whether this instance can serve. */
#include "services/api/native/handlers.h"

int handle_health(struct request *request, struct error *err)
{
    if (!bus_is_connected(request->core->bus))
        return error_refuse(err, ERROR_UNAVAILABLE, "the API has lost its connection to the message bus");
    return request_reply(request, 200, json_pack("{ss}", "status", "ok"), err);
}
