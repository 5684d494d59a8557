/* What a policy's JSON means. */
#include "lib/cleanup.h"
#include "services/api/spec/policy_spec.h"
#include "tests/unit/unit.h"

struct parsed {
    struct arena arena;
    json_t *document;
    Bus__Policy policy;
};

static void parsed_clear(struct parsed *parsed)
{
    arena_clear(&parsed->arena);
    json_decref(parsed->document);
}

/* The text has ' for ". */
static void parse(const char *text, struct parsed *out)
{
    CLEANUP(freep) char *json = strdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    out->document = json_loads(json, 0, NULL);
    struct error err = { 0 };
    if (policy_spec_parse(out->document, &out->arena, &out->policy, &err) < 0)
        fail_msg("%s", err.message);
}

static void denials_come_first_and_only_an_allowed_name_gets_the_web_ports(void **state)
{
    (void)state;
    CLEANUP(parsed_clear) struct parsed parsed = { 0 };
    parse(
        "{'egress': {'default_action': 'deny', 'allow': [{'wildcard_domain': '*.A.test.'}, {'cidr': '198.51.100.0/24'},"
        " {'domain': 'c.test', 'ports': [22]}], 'deny': [{'domain': 'B.a.test'}]}}",
        &parsed);
    static const struct {
        const char *label, *host;
        bool allows;
        size_t port_count;
        uint32_t ports[2];
    } expected[] = {
        { "deny[0] (b.a.test)", "b.a.test", false, 0 },
        { "allow[0] (*.a.test)", "*.a.test", true, 2, { 80, 443 } },
        { "allow[1] (198.51.100.0/24)", "", true, 0 },
        { "allow[2] (c.test)", "c.test", true, 1, { 22 } },
    };
    assert_false(parsed.policy.default_allows || parsed.policy.never_intercepts);
    assert_int_equal(parsed.policy.n_rules, ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        const Bus__Rule *rule = parsed.policy.rules[i];
        assert_string_equal(rule->label, expected[i].label);
        assert_string_equal(rule->host, expected[i].host);
        assert_int_equal(rule->allows, expected[i].allows);
        assert_int_equal(rule->n_ports, expected[i].port_count);
        assert_memory_equal(rule->ports, expected[i].ports, rule->n_ports * sizeof(uint32_t));
    }
    assert_int_equal(parsed.policy.rules[2]->prefix_length, 24);
    assert_memory_equal(parsed.policy.rules[2]->address.data, ((uint8_t[]){ 198, 51, 100, 0 }), 4);
}

static void grants_get_their_defaults(void **state)
{
    (void)state;
    CLEANUP(parsed_clear) struct parsed parsed = { 0 };
    parse("{'egress': {'default_action': 'deny'}, 'credentials': [{'secret': 's', 'host': 'a.test'},"
          " {'secret': 's', 'host': 'a.test', 'header': 'X-Key'}, {'secret': 's', 'host': 'a.test', 'env': 'KEY'}],"
          " 'network_credential_rules': [{'rule_id': 'r', 'destination': {'exact_host': 'a.test'},"
          " 'supported_http_methods': ['GET'], 'credential_header_bindings': ["
          " {'header_name': 'Authorization', 'credential_reference_id': 's'},"
          " {'header_name': 'X-Other', 'credential_reference_id': 't'}]}]}",
          &parsed);
    static const struct {
        const char *secret, *header, *format;
        uint32_t port;
    } expected[] = {
        { "s", "Authorization", "Bearer {secret}", 0 }, { "s", "X-Key", "{secret}", 0 },     { "s", "", "", 0 },
        { "s", "Authorization", "{secret}", 443 },      { "t", "X-Other", "{secret}", 443 },
    };
    assert_int_equal(parsed.policy.n_grants, ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        const Bus__Grant *grant = parsed.policy.grants[i];
        assert_string_equal(grant->secret, expected[i].secret);
        assert_string_equal(grant->header, expected[i].header);
        assert_string_equal(grant->format, expected[i].format);
        assert_int_equal(grant->port, expected[i].port);
        assert_false(grant->allows_plaintext);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(denials_come_first_and_only_an_allowed_name_gets_the_web_ports),
        cmocka_unit_test(grants_get_their_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
