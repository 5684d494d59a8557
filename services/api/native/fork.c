#include "services/api/core/fork.h"
#include "lib/cleanup.h"
#include "services/api/json/field.h"
#include "services/api/json/value.h"
#include "services/api/native/handlers.h"
#include "services/api/native/network/network.h"
#include "services/api/native/record_json.h"
#include "services/api/native/replay.h"

int handle_sandbox_fork(struct request *request, struct error *err)
{
    struct sandbox_id parent;
    uint32_t count = 1;
    Bus__NetworkPolicy *network = NULL;
    if (request_sandbox_id(request, &parent, err) < 0 ||
        field_u32(request->body, "count", 1, FORK_CHILDREN_MAX, &count, err) < 0 ||
        network_policy_of_create(request, &network, err) < 0 || network_policy_bind(request, network, err) < 0)
        return error_kind_code(err->kind);

    const struct operation_caller caller = request_caller(request);
    CLEANUP(fork_result_clear) struct fork_result result = { 0 };
    int r = fork_sandbox(&caller, parent, count, network, NULL, &result, err);
    if (r < 0)
        return replay_allow_retry(request, r, err);

    CLEANUP(json_decrefp) json_t *children = json_array();
    for (size_t i = 0; i < result.count; i++)
        if (json_array_append_new(children, sandbox_to_json(result.children[i])) < 0)
            return error_no_memory(err);
    return request_reply(request, 201,
                         json_pack("{sO so}", "sandboxes", children, "standstill_us", value_u64(result.standstill_us)),
                         err);
}
