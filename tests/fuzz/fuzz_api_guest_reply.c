/* A guest's reply. The first byte stands for the size of the data beside it. */
#include "services/api/core/guest_answer.h"
#include "services/api/core/output.h"
#include "services/api/json/value.h"
#include "services/api/native/failure.h"
#include "services/api/native/process_json.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

static void check_output(const Guest__Output *output, size_t data_size)
{
    struct error err = { 0 };
    if (output_check(output, data_size, (struct output_position){ 0 }, &err) < 0)
        return;
    for (size_t i = 0; i < output->n_chunks; i++) {
        assert(output->chunks[i]->size_bytes <= data_size);
        data_size -= output->chunks[i]->size_bytes;
    }
    assert(data_size == 0);
    CLEANUP(json_decrefp) json_t *exit = exit_to_json(output->exit, "status");
    assert(exit);
}

static void check_process(const Guest__Process *process)
{
    struct error err = { 0 };
    CLEANUP(json_decrefp) json_t *json = NULL;
    int r = process_to_json(process, &json, &err);
    assert(r == 0 || r == -EPROTO);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct error err = { 0 };
    CLEANUP(message_freep) Guest__Reply *reply = NULL;
    if (guest_reply_decode((struct span){ data + 1, size - 1 }, &reply, &err) < 0) {
        CLEANUP(json_decrefp) json_t *refusal = failure_to_data_json(&err);
        assert(refusal);
    } else if (reply->result_case == GUEST__REPLY__RESULT_OUTPUT) {
        check_output(reply->output, data[0]);
    } else if (reply->result_case == GUEST__REPLY__RESULT_PROCESS) {
        check_process(reply->process);
    }
    return 0;
}
