#include "services/api/e2b/control/network_spec.h"

#include "lib/cidr.h"
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/http/json_text.h"
#include "services/api/spec/policy_spec.h"
#include "services/api/spec/terms.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#define SECRET_MARK "{secret}"
#define REFERENCE_START "${e2b."
#define SECRET_START REFERENCE_START "secrets."
#define HEADER_NAME_MAX_BYTES 128
#define HEADER_VALUE_MAX_BYTES 4096

/* A policy under way. */
struct draft {
    struct arena *arena;
    json_t *allow, *deny; /* Entries of the native dialect. */
    bool denies_all, allows_host;
    Bus__Grant *grants[POLICY_GRANTS_MAX];
    size_t grant_count;
};

static void draft_clear(struct draft *draft)
{
    json_decref(draft->allow);
    json_decref(draft->deny);
}

/* In the arena, or NULL. */
__attribute__((format(printf, 2, 3))) static char *keep(struct arena *arena, const char *format, ...)
{
    CLEANUP(freep) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        return text = NULL;
    char *kept = arena_alloc(arena, (size_t)size + 1, 1);
    return kept ? memcpy(kept, text, (size_t)size) : NULL;
}

static int add_target(struct draft *draft, const char *text, const char *name, bool allows, struct error *err)
{
    struct cidr range;
    const char *key = "cidr";
    if (cidr_parse(text, &range) < 0) {
        if (!allows)
            return field_refuse(err, name, "is '%.64s', which is not an IP address or a range", text);
        int r = terms_host_text(text, name, HOST_EXACT | HOST_WILDCARD, draft->arena, &text, err);
        if (r < 0)
            return r;
        key = *text == '*' ? "wildcard_domain" : "domain";
        draft->allows_host = true;
    } else if (!allows && range.size == sizeof(in_addr_t) && range.prefix_length == 0) {
        /* As the default, not as a rule: then a name that is not allowed is not even looked up. */
        draft->denies_all = true;
        return 0;
    }
    json_t *entry = json_pack("{ss}", key, text);
    return json_array_append_new(allows ? draft->allow : draft->deny, entry) < 0 ? error_no_memory(err) : 0;
}

static int parse_texts(const json_t *network, const char *name, json_t **out, struct error *err)
{
    int r = field_array(network, name, POLICY_ENTRIES_MAX, out, err);
    for (size_t i = 0; r == 0 && i < json_array_size(*out); i++)
        if (!json_is_string(json_array_get(*out, i)))
            r = field_wrong_shape(err, name, "an array of strings");
    return r;
}

static int parse_targets(struct draft *draft, const json_t *network, const char *name, bool allows, struct error *err)
{
    json_t *list = NULL;
    int r = parse_texts(network, name, &list, err);
    for (size_t i = 0; r == 0 && i < json_array_size(list); i++)
        r = add_target(draft, json_string_value(json_array_get(list, i)), field_path_index(name, i).text, allows, err);
    return r;
}

/* A grant has one secret, or none: then the empty text that it leases goes before the value. */
static int parse_value(const char *value, const char *name, struct arena *arena, Bus__Grant *grant, struct error *err)
{
    for (const char *next = value; *next; next++)
        if (iscntrl((unsigned char)*next))
            return field_refuse(err, name, "has a control character");
    const char *reference = strstr(value, REFERENCE_START);
    if (!reference) {
        grant->format = keep(arena, SECRET_MARK "%s", value);
        return grant->format ? 0 : error_no_memory(err);
    }

    const char *secret = text_after(reference, SECRET_START);
    const char *end = secret ? strchr(secret, '}') : NULL;
    if (!end || end == secret || strstr(end, REFERENCE_START) || strstr(value, SECRET_MARK))
        return field_refuse(err, name, "may refer to one secret, as " SECRET_START "NAME}, and to nothing else");
    grant->secret = keep(arena, "%.*s", (int)(end - secret), secret);
    grant->format = keep(arena, "%.*s" SECRET_MARK "%s", (int)(reference - value), value, end + 1);
    return grant->secret && grant->format ? 0 : error_no_memory(err);
}

/* The first grant for a header wins: an exact name before a wildcard, and a longer wildcard before a shorter. */
static bool is_more_specific(const char *host, const char *other)
{
    return (*host == '*') != (*other == '*') ? *host != '*' : strlen(host) >= strlen(other);
}

static int add_grant(struct draft *draft, const char *host, const char *header, const json_t *value, struct error *err)
{
    const struct field_path name = field_path_key(field_path_key("rules", host).text, header);
    if (!json_is_string(value))
        return field_wrong_shape(err, name.text, "a string");
    if (!*header || strlen(header) > HEADER_NAME_MAX_BYTES || json_string_length(value) > HEADER_VALUE_MAX_BYTES)
        return field_refuse(err, name.text, "must have a name of 1 to %d bytes, and a value of up to %d",
                            HEADER_NAME_MAX_BYTES, HEADER_VALUE_MAX_BYTES);
    if (draft->grant_count == POLICY_GRANTS_MAX)
        return field_refuse(err, "rules", "may set %d headers in all", POLICY_GRANTS_MAX);
    Bus__Grant *grant = arena_alloc(draft->arena, 1, sizeof(*grant));
    if (!grant)
        return error_no_memory(err);
    bus__grant__init(grant);
    grant->host = host;
    grant->header = keep(draft->arena, "%s", header);
    if (!grant->header)
        return error_no_memory(err);
    if (terms_check_header(header, name.text, err) < 0 ||
        parse_value(json_string_value(value), name.text, draft->arena, grant, err) < 0)
        return error_kind_code(err->kind);

    size_t at = draft->grant_count++;
    for (; at > 0 && is_more_specific(host, draft->grants[at - 1]->host); at--)
        draft->grants[at] = draft->grants[at - 1];
    draft->grants[at] = grant;
    return 0;
}

static int parse_rule(struct draft *draft, const char *host, json_t *rule, struct error *err)
{
    static const char *const rule_keys[] = { "transform", NULL }, *const transform_keys[] = { "headers", NULL };
    json_t *transform = field_get(rule, "transform"), *headers = NULL;
    if (terms_check_keys(rule, "a rule", rule_keys, err) < 0 ||
        (transform && terms_check_keys(transform, "transform", transform_keys, err) < 0) ||
        field_object(transform, "transform.headers", &headers, err) < 0)
        return -EINVAL;
    const char *header;
    json_t *value;
    json_object_foreach (headers, header, value) {
        int r = add_grant(draft, host, header, value, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int parse_rules(struct draft *draft, const json_t *network, struct error *err)
{
    json_t *hosts = NULL, *rules;
    const char *given;
    int r = field_object(network, "rules", &hosts, err);
    json_object_foreach (hosts, given, rules) {
        const char *host = NULL;
        r = json_is_array(rules)
                ? terms_host_text(given, "a key of rules", HOST_EXACT | HOST_WILDCARD, draft->arena, &host, err)
                : field_wrong_shape(err, "rules", "an object of arrays");
        for (size_t i = 0; r == 0 && i < json_array_size(rules); i++)
            r = parse_rule(draft, host, json_array_get(rules, i), err);
        if (r < 0)
            return r;
    }
    return r;
}

static int parse_draft(json_t *network, const json_t *allows_internet, struct draft *draft, struct error *err)
{
    static const char *const keys[] = {
        "allowOut",
        "denyOut",
        "rules",
        "dnsServers",
        "egressProxy",
        "allowPublicTraffic",
        "httpsPorts",
        "maskRequestHost",
        "exposeLocalhostPorts",
        "allow_internet_access",
        NULL,
    };
    if (allows_internet && !json_is_boolean(allows_internet))
        return field_wrong_shape(err, "allow_internet_access", "true or false");
    if (field_get(network, "egressProxy"))
        return field_refuse(err, "egressProxy", "is not supported by Berth: the operator sets gateway.upstream_proxy");
    draft->denies_all = json_is_false(allows_internet);

    /* The gateway answers whichever server the guest asks, so any that are named can be used. */
    json_t *servers = NULL;
    if ((network && terms_check_keys(network, "network", keys, err) < 0) ||
        parse_texts(network, "dnsServers", &servers, err) < 0 ||
        parse_targets(draft, network, "allowOut", true, err) < 0 ||
        parse_targets(draft, network, "denyOut", false, err) < 0 || parse_rules(draft, network, err) < 0)
        return error_kind_code(err->kind);
    if (draft->allows_host && !draft->denies_all)
        return field_refuse(err, "allowOut", "names a host, which needs 0.0.0.0/0 in denyOut");
    return 0;
}

static json_t *credentials_to_json(const struct draft *draft)
{
    CLEANUP(json_decrefp) json_t *list = json_array();
    for (size_t i = 0; i < draft->grant_count; i++) {
        const Bus__Grant *grant = draft->grants[i];
        if (grant->secret[0] &&
            json_array_append_new(list, json_pack("{ss ss ss ss}", "secret", grant->secret, "host", grant->host,
                                                  "header", grant->header, "format", grant->format)) < 0)
            return NULL;
    }
    return TAKE(list);
}

/* Takes the reference to the value. */
static int keep_json(json_t *value, struct arena *arena, const char **out, struct error *err)
{
    CLEANUP(json_decrefp) json_t *owned = value;
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    if (json_text_append(&text, owned) < 0)
        return error_no_memory(err);
    if (text.size > POLICY_DOCUMENT_MAX_BYTES)
        return field_refuse(err, "network", "is larger than %zu bytes", POLICY_DOCUMENT_MAX_BYTES);
    *out = keep(arena, "%.*s", (int)text.size, (const char *)text.data);
    return *out ? 0 : error_no_memory(err);
}

/* The native parser puts the denials first, and the first rule that matches decides. */
static int put_allowances_first(Bus__Policy *policy, size_t denial_count, struct arena *arena)
{
    Bus__Rule **rules = arena_alloc(arena, policy->n_rules, sizeof(Bus__Rule *));
    if (!rules)
        return -ENOMEM;
    for (size_t i = 0; i < policy->n_rules; i++)
        rules[i] = policy->rules[(i + denial_count) % policy->n_rules];
    policy->rules = rules;
    return 0;
}

static json_t *source_to_json(const json_t *network, json_t *allows_internet)
{
    return json_pack("{s{sO* sO* sO* sO*} sO*}", "network", "allowOut", field_get(network, "allowOut"), "denyOut",
                     field_get(network, "denyOut"), "rules", field_get(network, "rules"), "dnsServers",
                     field_get(network, "dnsServers"), "allowInternetAccess", allows_internet);
}

int e2b_network_spec_parse(json_t *network, json_t *allows_internet, struct arena *arena, Bus__NetworkPolicy **out,
                           struct error *err)
{
    CLEANUP(draft_clear) struct draft draft = { .arena = arena, .allow = json_array(), .deny = json_array() };
    Bus__NetworkPolicy *result = arena_alloc(arena, 1, sizeof(*result));
    Bus__Policy *policy = arena_alloc(arena, 1, sizeof(*policy));
    if (!result || !policy)
        return error_no_memory(err);
    int r = parse_draft(network, allows_internet, &draft, err);
    if (r < 0)
        return r;

    /* Under a default of deny the denials say nothing, and in the native document they would say too much. */
    if (draft.denies_all)
        (void)json_array_clear(draft.deny);
    CLEANUP(json_decrefp)
    json_t *document = json_pack("{s{ss sO sO}}", "egress", "default_action", draft.denies_all ? "deny" : "allow",
                                 "allow", draft.allow, "deny", draft.deny);
    r = document ? policy_spec_parse(document, arena, policy, err) : error_no_memory(err);
    if (r < 0)
        return r;
    if (put_allowances_first(policy, json_array_size(draft.deny), arena) < 0 ||
        json_object_set_new(document, "credentials", credentials_to_json(&draft)) < 0)
        return error_no_memory(err);
    for (size_t i = 0; i < draft.grant_count; i++)
        policy->grants[policy->n_grants++] = draft.grants[i];

    bus__network_policy__init(result);
    result->policy = policy;
    r = keep_json(json_incref(document), arena, &result->document, err);
    if (r == 0)
        r = keep_json(source_to_json(network, allows_internet), arena, &result->source, err);
    if (r == 0)
        *out = result;
    return r;
}
