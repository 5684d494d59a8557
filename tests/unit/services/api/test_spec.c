/* Request bodies: what is made of good ones, and the status and field that bad ones get. */
#include "lib/cleanup.h"
#include "lib/message.h"
#include "services/api/http/json_text.h"
#include "services/api/native/failure.h"
#include "services/api/spec/command_spec.h"
#include "services/api/spec/sandbox_spec.h"
#include "tests/unit/unit.h"

struct parsed {
    struct arena arena;
    json_t *body;
    struct error err;
    Bus__CreateRequest create;
    Guest__Command command;
};

static void parsed_clear(struct parsed *parsed)
{
    arena_clear(&parsed->arena);
    json_decref(parsed->body);
}

static int parse_text(const char *text, struct parsed *out)
{
    return json_text_parse((struct span){ (const uint8_t *)text, strlen(text) }, &out->body, &out->err);
}

static int parse_create(const char *text, struct parsed *out)
{
    int r = parse_text(text, out);
    return r < 0 ? r : sandbox_spec_parse(out->body, &out->arena, &out->create, &out->err);
}

static int parse_command(const char *text, struct parsed *out)
{
    int r = parse_text(text, out);
    return r < 0 ? r : command_spec_parse(out->body, &out->arena, &out->command, &out->err);
}

struct refusal {
    const char *text;
    unsigned status;
    const char *field;
};

static void assert_refusals(int (*parse)(const char *, struct parsed *), const struct refusal *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        CLEANUP(parsed_clear) struct parsed parsed = { 0 };
        if (parse(cases[i].text, &parsed) == 0 || failure_status(&parsed.err) != cases[i].status)
            fail_msg("%s was not refused with %u: %s", cases[i].text, cases[i].status, parsed.err.message);
        const char *field = error_get_detail(&parsed.err, "field");
        assert_string_equal(field ? field : "", cases[i].field);
    }
}

static void a_template_is_a_name_and_a_tag_or_a_digest(void **state)
{
    (void)state;
    static const struct {
        const char *text, *name, *tag, *digest;
    } cases[] = {
        { "{}", "base", "", "" },
        { "{\"template\": null}", "base", "", "" },
        { "{\"template\": \"seed:latest\"}", "base", "", "" },
        { "{\"template\": \"e2bdev/base\"}", "base", "", "" },
        { "{\"template\": \"a.B_c-1:v1.2\"}", "a.B_c-1", "v1.2", "" },
        { "{\"template\": \"x@sha256:0123456789AB\"}", "x", "", "sha256:0123456789ab" },
        { "{\"template\": \"x@blake3:0123456789ab\"}", "x", "", "blake3:0123456789ab" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(parsed_clear) struct parsed parsed = { 0 };
        assert_int_equal(parse_create(cases[i].text, &parsed), 0);
        assert_string_equal(parsed.create.template_name, cases[i].name);
        assert_string_equal(parsed.create.template_tag, cases[i].tag);
        assert_string_equal(parsed.create.template_digest, cases[i].digest);
    }
}

static void bad_sandboxes_are_refused_by_field(void **state)
{
    (void)state;
    static const struct refusal cases[] = {
        { "{", 400, "" },
        { "{} {}", 400, "" },
        { "{\"name\": \"a\\u0000b\"}", 400, "" },
        { "{\"name\": \"\xff\"}", 400, "" },
        { "{\"name\": \"a\", \"name\": \"b\"}", 400, "" },
        { "{\"metadata\": {\"n\": 9223372036854775808}}", 400, "" },
        { "[]", 422, "" },
        { "null", 422, "" },
        { "{\"template\": 1}", 422, "template" },
        { "{\"template\": \"\"}", 400, "template" },
        { "{\"template\": \"../x\"}", 400, "template" },
        { "{\"template\": \"x:\"}", 400, "template" },
        { "{\"template\": \"x:a:b\"}", 400, "template" },
        { "{\"template\": \"x@sha256:0123456789a\"}", 400, "template" },
        { "{\"template\": \"x@md5:0123456789ab\"}", 400, "template" },
        { "{\"env\": {\"A\": 1}}", 422, "env" },
        { "{\"env\": {\"A=B\": \"\"}}", 400, "env" },
        { "{\"env\": {\"\": \"\"}}", 400, "env" },
        { "{\"metadata\": {\"a\": 1.5}}", 422, "metadata" },
        { "{\"metadata\": {\"a\": {}}}", 422, "metadata" },
        { "{\"resources\": []}", 422, "resources" },
        { "{\"resources\": {\"vcpu\": \"1\"}}", 422, "resources.vcpu" },
        { "{\"resources\": {\"vcpu\": -1}}", 400, "resources.vcpu" },
        { "{\"resources\": {\"vcpu\": 4294967297}}", 400, "resources.vcpu" },
        { "{\"idle_timeout\": 30}", 422, "idle_timeout" },
        { "{\"idle_timeout\": \"1.5s\"}", 400, "idle_timeout" },
        { "{\"idle_timeout\": \"0s\"}", 400, "idle_timeout" },
        { "{\"idle_timeout\": \"1m\", \"idle_action\": \"nap\"}", 400, "idle_action" },
        { "{\"idle_action\": \"suspend\"}", 400, "idle_action" },
    };
    assert_refusals(parse_create, cases, ARRAY_SIZE(cases));
}

static void bad_commands_are_refused_by_field(void **state)
{
    (void)state;
    static const struct refusal cases[] = {
        { "{}", 422, "command" },
        { "{\"command\": \"ls\"}", 422, "command" },
        { "{\"command\": [1]}", 422, "command" },
        { "{\"command\": []}", 400, "command" },
        { "{\"command\": [\"\"]}", 400, "command" },
        { "{\"command\": [\"a\"], \"env\": {\"1A\": \"\"}}", 400, "env" },
        { "{\"command\": [\"a\"], \"env\": {\"A.B\": \"\"}}", 400, "env" },
        { "{\"command\": [\"a\"], \"timeout\": \"5\"}", 400, "timeout" },
        { "{\"command\": [\"a\"], \"stdin\": 1}", 422, "stdin" },
        { "{\"command\": [\"a\"], \"pty\": {\"cols\": 80}}", 422, "pty" },
        { "{\"command\": [\"a\"], \"pty\": {\"cols\": 80, \"rows\": 0}}", 400, "pty" },
    };
    assert_refusals(parse_command, cases, ARRAY_SIZE(cases));
}

/* An idempotency key's fingerprint is made of these bytes. */
static void two_spellings_of_a_request_make_one_message(void **state)
{
    (void)state;
    CLEANUP(parsed_clear) struct parsed one = { 0 };
    CLEANUP(parsed_clear) struct parsed other = { 0 };
    assert_int_equal(parse_create("{\"env\": {\"A\": \"1\", \"B\": \"2\"}, \"idle_timeout\": \"90s\"}", &one), 0);
    assert_int_equal(
        parse_create("{\"idle_timeout\": \"1.5m\", \"idle_action\": \"suspend\", \"template\": \"seed\","
                     " \"env\": {\"B\": \"2\", \"A\": \"1\"}, \"metadata\": {}, \"resources\": {\"vcpu\": null},"
                     " \"runtime\": \"fc\", \"auto_lifecycle\": null, \"unknown\": 1}",
                     &other),
        0);
    assert_int_equal(one.create.idle->timeout_ms, 90000);

    CLEANUP(packed_clear) ProtobufCBinaryData a = { 0 };
    CLEANUP(packed_clear) ProtobufCBinaryData b = { 0 };
    assert_int_equal(message_pack(&one.create.base, &a), 0);
    assert_int_equal(message_pack(&other.create.base, &b), 0);
    assert_int_equal(a.len, b.len);
    assert_memory_equal(a.data, b.data, a.len);
}

static int parse_repeated(const char *opening, const char *closing, size_t count)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    buffer_printf(&text, "{\"a\": [");
    for (size_t i = 0; i < 2 * count; i++)
        buffer_printf(&text, "%s", i < count ? opening : closing);
    buffer_printf(&text, "%s]}", closing[0] ? "" : "0");
    CLEANUP(parsed_clear) struct parsed parsed = { 0 };
    return parse_text((const char *)text.data, &parsed);
}

static void json_is_limited_in_depth_and_in_values(void **state)
{
    (void)state;
    assert_int_equal(parse_repeated("[", "]", JSON_TEXT_DEPTH_MAX - 2), 0);
    assert_int_equal(parse_repeated("[", "]", JSON_TEXT_DEPTH_MAX - 1), -EINVAL);
    assert_int_equal(parse_repeated("0,", "", JSON_TEXT_VALUES_MAX - 2), 0);
    assert_int_equal(parse_repeated("0,", "", JSON_TEXT_VALUES_MAX - 1), -EINVAL);
    /* Brackets in a string are text, also after an escaped quote. */
    assert_int_equal(parse_repeated("\"\\\"[[[[\\\\\",", "", 100), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_template_is_a_name_and_a_tag_or_a_digest),
        cmocka_unit_test(bad_sandboxes_are_refused_by_field),
        cmocka_unit_test(bad_commands_are_refused_by_field),
        cmocka_unit_test(two_spellings_of_a_request_make_one_message),
        cmocka_unit_test(json_is_limited_in_depth_and_in_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
