#include "services/api/native/openapi.h"

const char openapi_full_json[] =
#include "openapi-full.inc"
    ;

static const char stable_json[] =
#include "openapi-stable.inc"
    ;

int handle_openapi_full(struct request *request, struct error *err)
{
    return http_reply(request->http, 200, "application/json", openapi_full_json, sizeof(openapi_full_json) - 1, err);
}

int handle_openapi_stable(struct request *request, struct error *err)
{
    return http_reply(request->http, 200, "application/json", stable_json, sizeof(stable_json) - 1, err);
}
