/* A network policy. The gateway trusts what comes out, so an accepted one must be in the form that it expects. */
#include "lib/cleanup.h"
#include "lib/host_name.h"
#include "lib/text.h"
#include "lib/url_path.h"
#include "services/api/http/json_text.h"
#include "services/api/native/network/profile.h"
#include "services/api/spec/policy_spec.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void check_host(const char *pattern)
{
    const char *name = text_after(pattern, "*.") ? text_after(pattern, "*.") : pattern;
    char normal[HOST_NAME_SIZE];
    assert(host_name_normalize(name, strlen(name), normal) == 0 && strcmp(normal, name) == 0);
}

static void check_rule(const Bus__Rule *rule)
{
    assert((rule->host[0] != '\0') != (rule->address.len > 0));
    if (rule->host[0])
        check_host(rule->host);
    assert(rule->prefix_length <= 8 * rule->address.len);
    assert(!rule->allows || !rule->host[0] || rule->n_ports > 0);
    assert(!rule->path_prefix[0] || url_path_is_plain(rule->path_prefix));
}

static void check_grant(const Bus__Grant *grant)
{
    check_host(grant->host);
    assert(grant->secret[0] && (grant->env[0] || (grant->header[0] && strstr(grant->format, "{secret}"))));
    assert(!strpbrk(grant->header, ": \r\n") && !strpbrk(grant->format, "\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(json_decrefp) json_t *given = NULL;
    if (json_text_parse((struct span){ data, size }, &given, &err) < 0)
        return 0;
    /* It would be looked for on the disk. */
    json_object_del(given, "profile");

    CLEANUP(json_decrefp) json_t *document = NULL;
    assert(profile_expand("", given, &document, &err) == 0);
    CLEANUP(arena_clear) struct arena arena = { 0 };
    Bus__Policy policy;
    if (policy_spec_parse(document, &arena, &policy, &err) < 0) {
        assert(error_get_detail(&err, "field"));
        return 0;
    }
    for (size_t i = 0; i < policy.n_rules; i++) {
        check_rule(policy.rules[i]);
        assert(i == 0 || policy.rules[i]->allows || !policy.rules[i - 1]->allows);
    }
    for (size_t i = 0; i < policy.n_exemptions; i++)
        check_rule(policy.exemptions[i]);
    for (size_t i = 0; i < policy.n_grants; i++)
        check_grant(policy.grants[i]);
    return 0;
}
