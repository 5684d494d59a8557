#include "lib/cleanup.h"
#include "lib/message.h"
#include "lib/policy.h"
#include "services/vmm-worker/network/policy.h"
#include "tests/unit/unit.h"

#define GRANTS_MAX 4

/* The list has a secret and its variable for each grant, and ends with NULL. */
static Bus__StoredNetwork *succeed(const Bus__StoredNetwork *stored, const char *document, const char *const *list)
{
    Bus__Grant grants[GRANTS_MAX];
    Bus__Grant *pointers[GRANTS_MAX];
    Bus__Policy policy = BUS__POLICY__INIT;
    policy.grants = pointers;
    for (; *list; list += 2) {
        Bus__Grant *grant = pointers[policy.n_grants] = &grants[policy.n_grants];
        policy.n_grants++;
        bus__grant__init(grant);
        grant->secret = grant->secret_id = list[0];
        grant->env = list[1];
    }
    Bus__NetworkPolicy wanted = BUS__NETWORK_POLICY__INIT;
    wanted.policy = &policy;
    wanted.document = document;
    return network_succeed(stored, &wanted);
}

static const char *placeholder(const Bus__StoredNetwork *stored, size_t index)
{
    return stored->network->policy->grants[index]->placeholder;
}

static void a_variable_keeps_its_placeholder(void **state)
{
    (void)state;
    CLEANUP(message_freep)
    Bus__StoredNetwork *first =
        succeed(NULL, "", (const char *[]){ "a", "KEY", "a", "KEY", "b", "OTHER", "c", "", NULL });
    assert_int_equal(first->network->revision, 1);
    assert_string_equal(placeholder(first, 0), placeholder(first, 1));
    assert_string_not_equal(placeholder(first, 0), placeholder(first, 2));
    assert_string_equal(placeholder(first, 3), "");

    CLEANUP(message_freep) Bus__StoredNetwork *second = succeed(first, "", (const char *[]){ "d", "OTHER", NULL });
    assert_int_equal(second->network->revision, 2);
    assert_string_equal(placeholder(second, 0), placeholder(first, 2));

    CLEANUP(message_freep) Bus__StoredNetwork *none = network_succeed(second, NULL);
    assert_true(none->had_grants && none->network->policy->n_grants == 0 && !none->network->policy->default_allows);
}

static void placeholders_replace_the_sandboxs_own_variables(void **state)
{
    (void)state;
    CLEANUP(message_freep)
    Bus__StoredNetwork *stored = succeed(NULL, "", (const char *[]){ "a", "KEY", "a", "KEY", "c", "", NULL });
    Guest__Variable variables[] = { GUEST__VARIABLE__INIT, GUEST__VARIABLE__INIT };
    variables[0].name = "KEY";
    variables[1].name = "KEPT";
    Bus__StoredEnvironment own = BUS__STORED_ENVIRONMENT__INIT;
    own.variables = (Guest__Variable *[]){ &variables[0], &variables[1] };
    own.n_variables = 2;

    CLEANUP(message_freep) Bus__StoredEnvironment *merged = network_environment(stored, &own);
    assert_int_equal(merged->n_variables, 2);
    assert_string_equal(merged->variables[0]->name, "KEPT");
    assert_string_equal(merged->variables[1]->value, placeholder(stored, 0));
}

static void a_revoked_secret_leaves_the_policy_and_its_document(void **state)
{
    (void)state;
    CLEANUP(message_freep)
    Bus__StoredNetwork *stored =
        succeed(NULL,
                "{\"credentials\":[{\"secret\":\"a\"},{\"secret\":\"b\"}],\"network_credential_rules\":"
                "[{\"credential_header_bindings\":[{\"credential_reference_id\":\"a\"}]}]}",
                (const char *[]){ "a", "", "b", "", "a", "", NULL });
    struct error err = { 0 };
    assert_int_equal(policy_revoke(stored->network, "unknown", &err), 0);
    assert_int_equal(stored->network->policy->n_grants, 3);
    assert_int_equal(policy_revoke(stored->network, "a", &err), 0);
    assert_int_equal(stored->network->policy->n_grants, 1);
    assert_string_equal(stored->network->policy->grants[0]->secret, "b");
    assert_string_equal(stored->network->document,
                        "{\"credentials\":[{\"secret\":\"b\"}],\"network_credential_rules\":[]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variable_keeps_its_placeholder),
        cmocka_unit_test(placeholders_replace_the_sandboxs_own_variables),
        cmocka_unit_test(a_revoked_secret_leaves_the_policy_and_its_document),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
