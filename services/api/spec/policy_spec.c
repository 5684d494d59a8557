#include "services/api/spec/policy_spec.h"

#include "lib/bucket.h"
#include "lib/cidr.h"
#include "lib/cleanup.h"
#include "lib/host_name.h"
#include "lib/text.h"
#include "services/api/spec/terms.h"

#include <arpa/inet.h>
#include <string.h>

#define PORTS_MAX 32
#define LABEL_SIZE 320

enum entry_role { ENTRY_DENY, ENTRY_ALLOW, ENTRY_EXEMPT };

static const struct {
    const char *name;
    const char *label;
} lists[] = {
    [ENTRY_DENY] = { "egress.deny", "deny" },
    [ENTRY_ALLOW] = { "egress.allow", "allow" },
    [ENTRY_EXEMPT] = { "tls_interception_exemptions", "exemption" },
};

/* A rule and what it points to. */
struct entry {
    Bus__Rule rule;
    struct cidr range;
    uint32_t ports[PORTS_MAX];
    char label[LABEL_SIZE];
};

static int parse_range(const json_t *given, const char *name, bool is_single, struct entry *entry, struct error *err)
{
    const char *text = NULL;
    int r = field_text(given, name, INET6_ADDRSTRLEN + 4, &text, err);
    if (r < 0 || !text)
        return r;
    if (cidr_parse(text, &entry->range) < 0 || (is_single && strchr(text, '/')))
        return field_refuse(err, name, "is '%s', which is not %s", text,
                            is_single ? "an IP address" : "a range such as 198.51.100.0/24");
    entry->rule.address = (ProtobufCBinaryData){ entry->range.size, entry->range.address };
    entry->rule.prefix_length = entry->range.prefix_length;
    return 0;
}

/* Gives the target as it was written. */
static int parse_target(const json_t *given, const char *name, struct arena *arena, struct entry *entry,
                        const char **written, struct error *err)
{
    static const char *const targets[] = { "domain", "wildcard_domain", "cidr", "ip" };
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        if (field_get(given, targets[i])) {
            *written = json_string_value(field_get(given, targets[i]));
            count++;
        }
    }
    if (count != 1)
        return field_refuse(err, name, "must have exactly one of domain, wildcard_domain, cidr and ip");

    const char **host = &entry->rule.host;
    if (terms_host(given, field_path_key(name, "domain").text, HOST_EXACT, arena, host, err) < 0 ||
        terms_host(given, field_path_key(name, "wildcard_domain").text, HOST_WILDCARD, arena, host, err) < 0 ||
        parse_range(given, field_path_key(name, "cidr").text, false, entry, err) < 0 ||
        parse_range(given, field_path_key(name, "ip").text, true, entry, err) < 0)
        return error_kind_code(err->kind);
    return 0;
}

static int parse_ports(const json_t *given, const char *name, struct entry *entry, struct error *err)
{
    json_t *list = NULL;
    int r = field_array(given, name, PORTS_MAX, &list, err);
    if (r < 0 || !list)
        return r;
    if (json_array_size(list) == 0)
        return field_refuse(err, name, "is empty: name a port, or leave it out");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *port = json_array_get(list, i);
        if (!json_is_integer(port))
            return field_wrong_shape(err, name, "an array of integers");
        if (json_integer_value(port) < 1 || json_integer_value(port) > UINT16_MAX)
            return field_refuse(err, name, "must hold ports from 1 to %d", UINT16_MAX);
        entry->ports[entry->rule.n_ports++] = (uint32_t)json_integer_value(port);
    }
    return 0;
}

static int parse_entry(json_t *given, enum entry_role role, size_t index, struct arena *arena, struct entry *entry,
                       struct error *err)
{
    static const char *const keys[] = { "methods",         "path_prefix", "ports", "domain",
                                        "wildcard_domain", "cidr",        "ip",    NULL };
    /* An exemption is decided before any request is seen, so it has neither of the first two. */
    const char *const *known = role == ENTRY_EXEMPT ? keys + 2 : keys;
    const struct field_path name = field_path_index(lists[role].name, index);
    Bus__Rule *rule = &entry->rule;
    bus__rule__init(rule);
    rule->allows = role == ENTRY_ALLOW;
    rule->ports = entry->ports;
    rule->label = entry->label;

    const char *written = "";
    if (terms_check_keys(given, name.text, known, err) < 0 ||
        parse_target(given, name.text, arena, entry, &written, err) < 0 ||
        parse_ports(given, field_path_key(name.text, "ports").text, entry, err) < 0 ||
        terms_methods(given, field_path_key(name.text, "methods").text, arena, &rule->n_methods, &rule->methods, err) <
            0 ||
        terms_path_prefix(given, field_path_key(name.text, "path_prefix").text, &rule->path_prefix, err) < 0)
        return error_kind_code(err->kind);

    if (rule->allows && rule->host[0] && rule->n_ports == 0) {
        entry->ports[rule->n_ports++] = 80;
        entry->ports[rule->n_ports++] = 443;
    }
    (void)text_format(entry->label, sizeof(entry->label), "%s[%zu] (%s)", lists[role].label, index,
                      rule->host[0] ? rule->host : written);
    return 0;
}

/* Appends to `rules`, which has room for POLICY_ENTRIES_MAX more. */
static int parse_list(const json_t *parent, enum entry_role role, struct arena *arena, Bus__Rule **rules, size_t *count,
                      struct error *err)
{
    json_t *list = NULL;
    int r = field_array(parent, lists[role].name, POLICY_ENTRIES_MAX, &list, err);
    if (r < 0)
        return r;
    struct entry *entries = arena_alloc(arena, json_array_size(list), sizeof(*entries));
    if (!entries)
        return error_no_memory(err);
    for (size_t i = 0; i < json_array_size(list); i++) {
        r = parse_entry(json_array_get(list, i), role, i, arena, &entries[i], err);
        if (r < 0)
            return r;
        rules[(*count)++] = &entries[i].rule;
    }
    return 0;
}

static int parse_egress(const json_t *document, struct arena *arena, Bus__Policy *policy, struct error *err)
{
    static const char *const keys[] = { "default_action", "allow", "deny", NULL };
    static const char *const actions[] = { "deny", "allow", NULL };
    json_t *egress = field_get(document, "egress");
    unsigned allows = 0;
    /* The first rule that matches decides, and in this dialect a denial wins. */
    if (field_require(document, "egress", err) < 0 || terms_check_keys(egress, "egress", keys, err) < 0 ||
        field_require(egress, "egress.default_action", err) < 0 ||
        field_choice(egress, "egress.default_action", actions, &allows, err) < 0 ||
        parse_list(egress, ENTRY_DENY, arena, policy->rules, &policy->n_rules, err) < 0 ||
        parse_list(egress, ENTRY_ALLOW, arena, policy->rules, &policy->n_rules, err) < 0)
        return error_kind_code(err->kind);
    policy->default_allows = allows == 1;
    return 0;
}

/* A grant that no request could ever use is a mistake. */
static int check_intercepted(const Bus__Policy *policy, const Bus__Grant *grant, struct error *err)
{
    if (grant->allows_plaintext)
        return 0;
    if (policy->never_intercepts)
        return field_refuse(err, "tls_interception", "must be on for a secret to be put into requests");
    for (size_t i = 0; i < policy->n_exemptions; i++) {
        const Bus__Rule *exemption = policy->exemptions[i];
        if (*exemption->host && exemption->n_ports == 0 && host_name_matches(exemption->host, grant->host))
            return field_refuse(err, "tls_interception_exemptions",
                                "covers %s, so the secret %s could not be put into its requests", grant->host,
                                grant->secret);
    }
    return 0;
}

int policy_spec_parse(const json_t *document, struct arena *arena, Bus__Policy *out, struct error *err)
{
    static const char *const versions[] = { "v1", NULL };
    static const char *const switches[] = { "on", "off", NULL };
    Bus__Policy policy = BUS__POLICY__INIT;
    policy.format = RECORD_FORMAT;
    policy.rules = arena_alloc(arena, (size_t)2 * POLICY_ENTRIES_MAX, sizeof(Bus__Rule *));
    policy.exemptions = arena_alloc(arena, POLICY_ENTRIES_MAX, sizeof(Bus__Rule *));
    if (!policy.rules || !policy.exemptions)
        return error_no_memory(err);

    unsigned version = 0, is_off = 0;
    if (field_choice(document, "version", versions, &version, err) < 0 ||
        parse_egress(document, arena, &policy, err) < 0 ||
        field_choice(document, "tls_interception", switches, &is_off, err) < 0 ||
        parse_list(document, ENTRY_EXEMPT, arena, policy.exemptions, &policy.n_exemptions, err) < 0 ||
        policy_spec_grants(document, arena, &policy, err) < 0)
        return error_kind_code(err->kind);
    policy.never_intercepts = is_off == 1;
    for (size_t i = 0; i < policy.n_grants; i++)
        if (check_intercepted(&policy, policy.grants[i], err) < 0)
            return -EINVAL;
    *out = policy;
    return 0;
}
