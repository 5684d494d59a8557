/* What counts as narrowing a policy, held against what the gateway really lets through. */
#include "lib/cleanup.h"
#include "lib/policy.h"
#include "services/gateway/verdict.h"
#include "tests/unit/unit.h"

#include <arpa/inet.h>

#define RULES_MAX 3
#define ROUNDS 4000
#define PICK(array) ((array)[draw(ARRAY_SIZE(array))])

static uint64_t seed = 6;

static size_t draw(size_t bound)
{
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return (size_t)(seed >> 33) % bound;
}

struct drawn {
    Bus__Policy policy;
    Bus__Rule rules[RULES_MAX];
    Bus__Rule *pointers[RULES_MAX];
};

static Bus__Rule draw_rule(void)
{
    static const char *const hosts[] = { "", "", "a.test", "b.a.test", "*.a.test", "*.test" };
    static const char *const paths[] = { "", "", "", "/x", "/x/y" };
    static const uint32_t lengths[] = { 0, 24, 25, 32 };
    static uint8_t addresses[][4] = { { 198, 51, 100, 1 }, { 198, 51, 100, 200 } };
    static uint32_t ports[] = { 80, 443, 80 };
    static const char *methods[] = { "GET", "POST", "GET" };

    Bus__Rule rule = BUS__RULE__INIT;
    rule.allows = draw(3) > 0;
    rule.host = PICK(hosts);
    if (!*rule.host) {
        rule.address = (ProtobufCBinaryData){ 4, PICK(addresses) };
        rule.prefix_length = PICK(lengths);
    }
    rule.ports = ports + draw(2);
    rule.n_ports = draw(2) ? 0 : draw(3);
    rule.methods = methods + draw(2);
    rule.n_methods = draw(2) ? 0 : draw(3);
    rule.path_prefix = PICK(paths);
    return rule;
}

/* Half of its rules are those of `like`, if that is given. */
static void draw_policy(const struct drawn *like, struct drawn *out)
{
    bus__policy__init(&out->policy);
    out->policy.default_allows = draw(3) == 0;
    out->policy.rules = out->pointers;
    out->policy.n_rules = 1 + draw(RULES_MAX);
    for (size_t i = 0; i < RULES_MAX; i++) {
        out->rules[i] = like && draw(2) ? PICK(like->rules) : draw_rule();
        out->pointers[i] = &out->rules[i];
    }
}

static void assert_nothing_gained(const Bus__Policy *wanted, const Bus__Policy *held)
{
    static const char *const names[] = { "", "a.test", "b.a.test", "c.a.test", "d.test", "example" };
    static const char *const addresses[] = { "198.51.100.1", "198.51.100.2", "198.51.100.200", "192.0.2.1" };
    static const char *const paths[] = { "/", "/x", "/X/y", "/x/y", "/x/../z" };
    static const char *const methods[] = { "GET", "POST", "PUT" };
    static const uint16_t ports[] = { 22, 80, 443 };
    for (int i = 0; i < 300; i++) {
        struct query query = { draw(4) ? QUERY_REQUEST : QUERY_OPAQUE };
        query.name = PICK(names);
        query.address = inet_addr(PICK(addresses));
        query.port = PICK(ports);
        query.method = PICK(methods);
        query.path = PICK(paths);
        assert_true(policy_judge(held, &query).allows || !policy_judge(wanted, &query).allows);
    }
    for (size_t i = 1; i < ARRAY_SIZE(names); i++)
        assert_true(policy_judge_lookup(held, names[i]).allows || !policy_judge_lookup(wanted, names[i]).allows);
}

static void a_narrower_policy_lets_nothing_new_through(void **state)
{
    (void)state;
    size_t accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct error err = { 0 };
        struct drawn held, wanted;
        draw_policy(NULL, &held);
        draw_policy(&held, &wanted);
        assert_int_equal(policy_check_narrows(&held.policy, &held.policy, &err), 0);
        if (policy_check_narrows(&wanted.policy, &held.policy, &err) < 0) {
            assert_int_equal(err.kind, ERROR_FORBIDDEN);
            continue;
        }
        accepted++;
        assert_nothing_gained(&wanted.policy, &held.policy);
    }
    assert_in_range(accepted, ROUNDS / 10, ROUNDS * 9 / 10);
}

static bool narrows(const Bus__Policy *wanted, const Bus__Policy *held)
{
    struct error err = { 0 };
    return policy_check_narrows(wanted, held, &err) == 0;
}

static void interception_can_only_grow(void **state)
{
    (void)state;
    Bus__Rule exemption = BUS__RULE__INIT;
    exemption.host = "a.test";
    Bus__Policy always = BUS__POLICY__INIT, never = always, mostly = always;
    never.never_intercepts = true;
    mostly.exemptions = (Bus__Rule *[]){ &exemption };
    mostly.n_exemptions = 1;

    assert_true(narrows(&always, &mostly) && narrows(&mostly, &mostly) && narrows(&mostly, &never));
    assert_false(narrows(&mostly, &always) || narrows(&never, &mostly));
}

static bool grant_narrows(Bus__Grant wanted, Bus__Grant held)
{
    Bus__Policy ours = BUS__POLICY__INIT, theirs = ours;
    ours.grants = (Bus__Grant *[]){ &wanted };
    theirs.grants = (Bus__Grant *[]){ &held };
    ours.n_grants = theirs.n_grants = 1;
    return narrows(&ours, &theirs);
}

static void each_term_of_a_grant_goes_only_one_way(void **state)
{
    (void)state;
    Bus__Grant wide = BUS__GRANT__INIT;
    wide.host = "*.a.test";
    wide.allows_plaintext = true;
    Bus__Grant narrow[] = { wide, wide, wide, wide, wide, wide, wide };
    narrow[0].host = "b.a.test";
    narrow[1].port = 443;
    narrow[2].methods = (const char *[]){ "GET" };
    narrow[2].n_methods = 1;
    narrow[3].path_prefix = "/x";
    narrow[4].allows_plaintext = false;
    narrow[5].rate_requests = 1;
    narrow[6].expires_at_ms = 1;
    for (size_t i = 0; i < ARRAY_SIZE(narrow); i++) {
        assert_true(grant_narrows(narrow[i], wide) && grant_narrows(narrow[i], narrow[i]));
        assert_false(grant_narrows(wide, narrow[i]));
    }

    Bus__Grant other[] = { wide, wide, wide };
    other[0].secret_id = "another";
    other[1].header = "X-Echoed";
    other[2].env = "KEY";
    for (size_t i = 0; i < ARRAY_SIZE(other); i++)
        assert_false(grant_narrows(other[i], wide));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_narrower_policy_lets_nothing_new_through),
        cmocka_unit_test(interception_can_only_grow),
        cmocka_unit_test(each_term_of_a_grant_goes_only_one_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
