/* Trades an API key for a sign-in code, and back. */
#include "lib/cleanup.h"
#include "lib/seal.h"
#include "services/api/core/sign_in.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/tenants/tenants.h"

#define LIFE_MAX_MINUTES 5
#define LIFE_MAX_MS (LIFE_MAX_MINUTES * UINT64_C(60000))

int handle_sign_in_create(struct request *request, struct error *err)
{
    uint64_t life_ms = LIFE_MAX_MS;
    if (field_duration_ms(request->body, "expires_in", &life_ms, err) < 0)
        return -EINVAL;
    if (life_ms > LIFE_MAX_MS)
        return field_refuse(err, "expires_in", "must be at most %dm", LIFE_MAX_MINUTES);

    uint64_t expires_at_ms = clock_unix_ms() + life_ms;
    struct sign_in_code code;
    int r = sign_in_offer(request->core, request_bearer(request), expires_at_ms, &code, err);
    if (r < 0)
        return r;
    return request_reply(request, 201,
                         json_pack("{ssso}", "code", code.text, "expires_at", value_time((int64_t)expires_at_ms)), err);
}

int handle_sign_in_redeem(struct request *request, struct error *err)
{
    const char *code = "";
    if (field_require(request->body, "code", err) < 0 ||
        field_text(request->body, "code", SIGN_IN_CODE_DIGITS, &code, err) < 0)
        return -EINVAL;
    CLEANUP(plain_clear) struct buffer key = { 0 };
    int r = sign_in_redeem(request->core, code, &key, err);
    return r < 0 ? r : request_reply(request, 200, json_pack("{ss}", "key", (const char *)key.data), err);
}
