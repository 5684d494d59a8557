/* A JSON body, as each kind of request. One that is accepted must fit on the bus, and a refusal must be valid JSON. */
#include "lib/cleanup.h"
#include "lib/frame.h"
#include "services/api/http/json_text.h"
#include "services/api/native/failure.h"
#include "services/api/native/tenants/account_spec.h"
#include "services/api/spec/command_spec.h"
#include "services/api/spec/sandbox_spec.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

static void check_outcome(int result, const ProtobufCMessage *message, const struct error *err)
{
    if (result == 0) {
        assert(protobuf_c_message_check(message));
        assert(protobuf_c_message_get_packed_size(message) < FRAME_PAYLOAD_MAX_BYTES);
        return;
    }
    CLEANUP(json_decrefp) json_t *refusal = failure_to_control_json(err, "req");
    assert(refusal && (failure_status(err) == 400 || failure_status(err) == 422));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(json_decrefp) json_t *body = NULL;
    int r = json_text_parse((struct span){ data, size }, &body, &err);
    if (r < 0) {
        check_outcome(r, NULL, &err);
        return 0;
    }

    CLEANUP(arena_clear) struct arena arena = { 0 };
    Bus__CreateRequest create;
    check_outcome(sandbox_spec_parse(body, &arena, &create, &err), &create.base, &err);
    Bus__Update update;
    check_outcome(sandbox_spec_parse_update(body, &arena, &update, &err), &update.base, &err);
    Guest__Command command;
    check_outcome(command_spec_parse(body, &arena, &command, &err), &command.base, &err);
    CLEANUP(account_spec_clear) struct account_spec terms = { 0 };
    check_outcome(account_spec_parse(body, &terms, &err), &terms.request.base, &err);
    return 0;
}
