/* The body that creates a sandbox in E2B's dialect. The gateway trusts the policy that comes out of it. */
#include "lib/cleanup.h"
#include "services/api/e2b/control/create_spec.h"
#include "services/api/e2b/control/network_spec.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"
#include "services/api/spec/policy_spec.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void check_policy(const Bus__Policy *policy)
{
    for (size_t i = 0; i < policy->n_rules; i++) {
        assert(i == 0 || !policy->rules[i]->allows || policy->rules[i - 1]->allows);
        assert(!policy->rules[i]->host[0] || (policy->rules[i]->allows && !policy->default_allows));
    }
    assert(policy->n_grants <= POLICY_GRANTS_MAX);
    for (size_t i = 0; i < policy->n_grants; i++) {
        const Bus__Grant *grant = policy->grants[i];
        assert(grant->header[0] && !strpbrk(grant->header, ": \r\n") && !strpbrk(grant->format, "\r\n"));
        assert(strstr(grant->format, "{secret}") && !grant->allows_plaintext);
        assert(i == 0 || grant->host[0] == '*' || policy->grants[i - 1]->host[0] != '*');
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(json_decrefp) json_t *body = NULL;
    CLEANUP(arena_clear) struct arena arena = { 0 };
    Bus__CreateRequest create = BUS__CREATE_REQUEST__INIT;
    if (json_text_parse((struct span){ data, size }, &body, &err) < 0)
        return 0;
    if (e2b_create_spec_parse(body, E2B_TIMEOUT_S, &arena, &create, &err) < 0 ||
        e2b_network_spec_parse(field_get(body, "network"), field_get(body, "allow_internet_access"), &arena,
                               &create.network, &err) < 0) {
        assert(error_get_detail(&err, "field"));
        return 0;
    }
    assert(create.lifetime->timeout_ms > 0 && !strpbrk(create.ingress->host_mask, " \r\n"));
    check_policy(create.network->policy);
    return 0;
}
