/* What the values of E2B's dialect mean. */
#include "lib/cleanup.h"
#include "services/api/core/access.h"
#include "services/api/e2b/address.h"
#include "services/api/e2b/control/network_spec.h"
#include "services/api/e2b/query.h"
#include "services/api/http/time_text.h"
#include "tests/unit/unit.h"

#define DIGITS "0192f3a4b5c67d8e9f00112233445566"

static void only_a_port_and_an_id_make_a_host_a_sandboxs(void **state)
{
    (void)state;
    struct e2b_address address;
    assert_int_equal(e2b_address_of_host("80-" DIGITS ".localhost:9", &address), 0);
    assert_string_equal(address.sandbox.text, "sbx_0192f3a4-b5c6-7d8e-9f00-112233445566");
    assert_string_equal(e2b_id_of(address.sandbox.text).text, DIGITS);
    assert_int_equal(address.port, 80);

    const char *others[] = { NULL,
                             "",
                             "api.test",
                             "80-api.test",
                             "0-" DIGITS ".a",
                             "65536-" DIGITS ".a",
                             "80-" DIGITS "0.a",
                             "a.80-" DIGITS ".a" };
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        assert_int_equal(e2b_address_of_host(others[i], &address), -EINVAL);
}

static void a_time_has_a_fraction_and_a_zone(void **state)
{
    (void)state;
    int64_t ms = 0;
    assert_int_equal(time_text_parse("1970-01-02T01:30:00.2509+01:30", &ms), 0);
    assert_int_equal(ms, 86400250);
    assert_int_equal(time_text_parse("1970-01-01T00:00:01Z", &ms), 0);
    assert_int_equal(ms, 1000);
    assert_int_equal(time_text_parse("1970-01-01T00:00:01", &ms), -EINVAL);
    assert_int_equal(time_text_parse("1970-01-01T00:00:01Zx", &ms), -EINVAL);
}

static void sandboxes_that_share_a_key_share_no_token(void **state)
{
    (void)state;
    Bus__Sandbox parent = BUS__SANDBOX__INIT;
    parent.id = "sbx_1";
    assert_false(access_text_matches("", access_token_of(&parent, ACCESS_DAEMON).text));

    parent.access_key = (ProtobufCBinaryData){ 3, (uint8_t *)"key" };
    Bus__Sandbox child = parent;
    child.id = "sbx_2";
    const struct access_token token = access_token_of(&parent, ACCESS_DAEMON);
    assert_true(access_text_matches(token.text, access_token_of(&parent, ACCESS_DAEMON).text));
    assert_false(access_text_matches(token.text, access_token_of(&parent, ACCESS_TRAFFIC).text));
    assert_false(access_text_matches(token.text, access_token_of(&child, ACCESS_DAEMON).text));
}

/* Of one rule for a.test. Returns the refusal's message, or else the grant's secret and format. */
static struct error parse_header(const char *name, const char *value)
{
    CLEANUP(arena_clear) struct arena arena = { 0 };
    json_auto_t *network = json_pack("{s{s[{s{s{ss}}}]}}", "rules", "a.test", "transform", "headers", name, value);
    Bus__NetworkPolicy *parsed = NULL;
    struct error result = { 0 };
    if (e2b_network_spec_parse(network, NULL, &arena, &parsed, &result) == 0)
        error_format(&result, 0, 0, "%s|%s", parsed->policy->grants[0]->secret, parsed->policy->grants[0]->format);
    return result;
}

static void a_transform_is_a_grant_of_at_most_one_secret(void **state)
{
    (void)state;
    assert_string_equal(parse_header("X-A", "a ${e2b.secrets.s} b").message, "s|a {secret} b");
    assert_string_equal(parse_header("X-A", "${HOME}").message, "|{secret}${HOME}");

    const char *values[] = { "${e2b.secrets.a}${e2b.secrets.b}", "${e2b.identity.tokens.a}", "${e2b.secrets.}",
                             "{secret}${e2b.secrets.a}", "a\r\nHost: b" };
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        assert_int_equal(parse_header("X-A", values[i]).kind, ERROR_INVALID);
    assert_non_null(strstr(parse_header("Host", "b.test").message, "routes or frames"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_port_and_an_id_make_a_host_a_sandboxs),
        cmocka_unit_test(a_time_has_a_fraction_and_a_zone),
        cmocka_unit_test(sandboxes_that_share_a_key_share_no_token),
        cmocka_unit_test(a_transform_is_a_grant_of_at_most_one_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
