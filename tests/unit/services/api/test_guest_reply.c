/* What a guest that has replaced its daemon can say, and what comes of it. */
#include "lib/guest_link.h"
#include "services/api/core/guest_answer.h"
#include "services/api/core/output.h"
#include "services/api/json/value.h"
#include "services/api/native/process_json.h"
#include "tests/unit/unit.h"

static void assert_json(json_t *value, const char *expected)
{
    CLEANUP(json_decrefp) json_t *owned = value;
    CLEANUP(freep) char *text = json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    assert_non_null(text);
    assert_string_equal(text, expected);
}

static void output_must_add_up_and_continue(void **state)
{
    (void)state;
    static const struct {
        uint32_t epoch;
        uint64_t offset;
        int gap;
        uint32_t sizes[2];
        size_t data_size;
        int result;
    } cases[] = {
        { 1, 10, 0, { 2, 3 }, 5, 0 },
        { 2, 0, GUEST__OUTPUT__GAP__OTHER_EPOCH, { 2, 3 }, 5, 0 },
        { 1, 10, 0, { 2, 3 }, 4, -EPROTO },
        { 1, 10, 0, { 2, 3 }, 6, -EPROTO },
        { 1, 10, 0, { 0, 5 }, 5, -EPROTO },
        { 1, 10, 0, { UINT32_MAX, 6 }, 5, -EPROTO },
        { 1, 10, 0, { GUEST_CHUNK_BYTES, 1 }, GUEST_CHUNK_BYTES + 1, -EPROTO },
        { 1, 9, 0, { 2, 3 }, 5, -EPROTO },
        { 2, 10, 0, { 2, 3 }, 5, -EPROTO },
        { 1, 10, 9, { 2, 3 }, 5, -EPROTO },
        { 1 << OUTPUT_EPOCH_BITS, 0, 1, { 2, 3 }, 5, -EPROTO },
        { 1, (1ULL << OUTPUT_OFFSET_BITS) - 5, 1, { 2, 3 }, 5, -EPROTO },
        { 1, UINT64_MAX - 1, 1, { 2, 3 }, 5, -EPROTO },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        Guest__Chunk first = { .size_bytes = cases[i].sizes[0] }, second = { .size_bytes = cases[i].sizes[1] };
        const Guest__Output output = {
            .gap = cases[i].gap,
            .epoch = cases[i].epoch,
            .offset = cases[i].offset,
            .n_chunks = 2,
            .chunks = (Guest__Chunk *[]){ &first, &second },
        };
        struct error err = { 0 };
        if (output_check(&output, cases[i].data_size, (struct output_position){ 1, 10 }, &err) != cases[i].result)
            fail_msg("case %zu: %s", i, err.message);
    }
}

static void a_failure_is_made_safe(void **state)
{
    (void)state;
    Guest__Failure failure = GUEST__FAILURE__INIT;
    failure.kind = 77;
    failure.message = "a\033[2J\n\xff";
    Guest__Reply reply = GUEST__REPLY__INIT;
    reply.failure = &failure;
    uint8_t packed[64];
    size_t size = guest__reply__pack(&reply, packed);

    Guest__Reply *decoded = NULL;
    struct error err = { 0 };
    assert_int_equal(guest_reply_decode((struct span){ packed, size }, &decoded, &err), -EREMOTEIO);
    assert_string_equal(err.message, "a\\x1b[2J\\x0a\\xff");
    assert_int_equal(guest_reply_decode((struct span){ packed, size - 1 }, &decoded, &err), -EPROTO);
    assert_null(decoded);
}

static void an_impossible_exit_is_unknown(void **state)
{
    (void)state;
    Guest__Exit exit = { .status = GUEST__EXIT__STATUS__SIGNALED, .code = 137, .signal = 9, .limit_hit = 1 };
    assert_json(exit_to_json(&exit, "status"),
                "{\"exit_code\":137,\"status\":\"signaled\",\"signal\":9,\"limit_hit\":\"memory\"}");
    exit.code = 256;
    assert_json(exit_to_json(&exit, "status"), "{\"exit_code\":1,\"status\":\"unknown\"}");
    assert_json(exit_to_json(NULL, "status"), "{\"exit_code\":1,\"status\":\"unknown\"}");
}

static void a_process_needs_a_real_id(void **state)
{
    (void)state;
    Guest__Process process = GUEST__PROCESS__INIT;
    process.stream = "../../sandboxes";
    json_t *json = NULL;
    struct error err = { 0 };
    assert_int_equal(process_to_json(&process, &json, &err), -EPROTO);
}

static void any_bytes_and_times_become_valid_json(void **state)
{
    (void)state;
    assert_json(value_bytes("a\0\xc3\xa9\xc3", 5), "\"a\\uFFFD\\u00E9\\uFFFD\"");
    assert_json(value_text("\xed\xa0\x80"), "\"\\uFFFD\\uFFFD\\uFFFD\"");
    assert_json(value_time(1700000000123), "\"2023-11-14T22:13:20.123Z\"");
    assert_json(value_time(-1), "\"1969-12-31T23:59:59.999Z\"");
    assert_json(value_time(INT64_MAX), "null");
    assert_json(value_time(INT64_MIN), "null");
    assert_json(value_u64(UINT64_MAX), "9223372036854775807");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_must_add_up_and_continue),       cmocka_unit_test(a_failure_is_made_safe),
        cmocka_unit_test(an_impossible_exit_is_unknown),         cmocka_unit_test(a_process_needs_a_real_id),
        cmocka_unit_test(any_bytes_and_times_become_valid_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
