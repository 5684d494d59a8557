#include "cli/network/policy.h"

#include "cli/client/field.h"
#include "lib/cidr.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/host_name.h"
#include "lib/text.h"

#define DOCUMENT_MAX_BYTES ((size_t)1024 * 1024)
#define HTTPS_PORT 443

const struct command_option option_allow = { "allow", 0, OPTION_TEXT, "HOST[:PORT]",
                                             "Let it reach a host, *.DOMAIN, address or CIDR" };
const struct command_option option_profile = { "profile", 0, OPTION_TEXT, "NAME",
                                               "Add a profile's rules, such as pip, npm or apt" };
const struct command_option option_secret = { "secret", 0, OPTION_TEXT, "VAR=NAME@HOST",
                                              "Let it use a secret with one host; VAR holds only a placeholder" };
const struct command_option option_policy = { "policy", 0, OPTION_TEXT, "FILE", "Start from the policy in this file" };

/* People write a file, and the API takes these words only in lower case. */
static void keyword_fold(json_t *object, const char *key)
{
    static const char *const keywords[] = { "allow", "deny", "on", "off", "v1" };
    json_t *value = json_object_get(object, key);
    for (size_t i = 0; json_is_string(value) && i < ARRAY_SIZE(keywords); i++)
        if (strcasecmp(json_string_value(value), keywords[i]) == 0)
            (void)json_string_set(value, keywords[i]);
}

int policy_document_parse(const char *origin, struct span text, json_t **out, struct error *err)
{
    struct reader in = reader_of(text.data, text.size);
    if (in.left >= strlen(BYTE_ORDER_MARK) && memcmp(in.next, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        (void)reader_skip(&in, strlen(BYTE_ORDER_MARK));

    /* A second "deny" would silently replace the first. */
    json_error_t fault;
    json_auto_t *policy = json_loadb((const char *)in.next, in.left, JSON_REJECT_DUPLICATES, &fault);
    if (!policy)
        return error_refuse(err, ERROR_INVALID, "%s:%d: %s", origin, fault.line, fault.text);
    if (!json_is_object(policy))
        return error_refuse(err, ERROR_INVALID, "%s: a policy is a JSON object", origin);
    keyword_fold(json_object_get(policy, "egress"), "default_action");
    keyword_fold(policy, "tls_interception");
    keyword_fold(policy, "version");
    *out = TAKE(policy);
    return 0;
}

static bool is_host_pattern(const char *text)
{
    char name[HOST_NAME_SIZE];
    const char *below = text_after(text, "*.");
    return host_name_normalize(below ? below : text, strlen(below ? below : text), name) == 0;
}

/* The key under which an entry holds this target, or NULL. */
static const char *target_key(const char *target)
{
    struct cidr range;
    if (cidr_parse(target, &range) == 0)
        return strchr(target, '/') ? "cidr" : "ip";
    if (!is_host_pattern(target))
        return NULL;
    return *target == '*' ? "wildcard_domain" : "domain";
}

int policy_allow_parse(const char *text, json_t **entry, struct error *err)
{
    const char *colon = strchr(text, ':');
    CLEANUP(freep) char *target = strndup(text, strcspn(text, ":"));
    const char *key = target ? target_key(target) : NULL;
    uint64_t port = 0;
    if (!key || (colon && (text_to_u64(colon + 1, UINT16_MAX, &port) < 0 || port == 0)))
        return usage_refuse(
            err, "--allow takes a host, *.DOMAIN, IPv4 address or CIDR, with an optional :PORT, not \"%s\"", text);
    *entry = json_pack("{ssso*}", key, target, "ports", port ? json_pack("[i]", (int)port) : NULL);
    return *entry ? 0 : error_no_memory(err);
}

int policy_secret_parse(const char *text, json_t **grant, struct error *err)
{
    const char *at = strrchr(text, '@');
    const char *equals = at ? memchr(text, '=', (size_t)(at - text)) : NULL;
    const char *name = equals ? equals + 1 : text;

    /* The text is not repeated, for it may be a secret's value that was put here by mistake. */
    json_auto_t *parsed = NULL;
    if (at && name < at && equals != text && is_host_pattern(at + 1))
        parsed = json_pack("{ss% ss}", "secret", name, (size_t)(at - name), "host", at + 1);
    if (!parsed || (equals && json_object_set_new(parsed, "env", json_stringn(text, (size_t)(equals - text))) < 0))
        return usage_refuse(
            err, "--secret takes VAR=NAME@HOST or NAME@HOST, where `berth secret set NAME` stored the value");
    *grant = TAKE(parsed);
    return 0;
}

static int document_read(const char *path, json_t **out, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(strcmp(path, "-") == 0 ? "/dev/stdin" : path, DOCUMENT_MAX_BYTES, &text, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read the policy %s", path);
    return policy_document_parse(path, (struct span){ (const uint8_t *)text, size }, out, err);
}

/* Takes the item. What the file had under the key stays, even a single value. */
static int list_add(json_t *object, const char *key, json_t *item, struct error *err)
{
    json_t *present = json_object_get(object, key);
    if (!json_is_array(present))
        json_object_set_new(object, key, json_pack("[O*]", json_is_null(present) ? NULL : present));
    if (json_array_append_new(json_object_get(object, key), item) < 0)
        return error_refuse(err, ERROR_INVALID, "cannot add to the policy's \"%s\"", key);
    return 0;
}

static int allow_add(json_t *policy, const char *text, struct error *err)
{
    json_t *entry = NULL;
    int r = policy_allow_parse(text, &entry, err);
    return r < 0 ? r : list_add(json_object_get(policy, "egress"), "allow", entry, err);
}

/* A file says exactly what is allowed, so only without one does a secret bring its host along. */
static int secret_add(json_t *policy, const char *text, bool allows_host, struct error *err)
{
    json_t *grant = NULL;
    int r = policy_secret_parse(text, &grant, err);
    if (r == 0)
        r = list_add(policy, "credentials", grant, err);
    if (r < 0 || !allows_host)
        return r;
    char target[HOST_NAME_SIZE + 16];
    (void)text_format(target, sizeof target, "%s:%d", field_text(grant, "host"), HTTPS_PORT);
    return allow_add(policy, target, err);
}

int policy_from_arguments(const struct arguments *args, json_t **out, struct error *err)
{
    const char *path = arguments_text(args, &option_policy, NULL);
    if (!path && !arguments_has(args, &option_allow) && !arguments_has(args, &option_profile) &&
        !arguments_has(args, &option_secret))
        return 0;

    json_auto_t *policy = path ? NULL : json_object();
    json_auto_t *closed = json_pack("{s{ss}}", "egress", "default_action", "deny");
    int r = path ? document_read(path, &policy, err) : 0;
    if (r == 0 && json_object_update_missing(policy, closed) < 0)
        return error_no_memory(err);

    for (size_t i = 0; r == 0 && i < args->given_count; i++) {
        const struct argument *given = &args->given[i];
        if (given->option == &option_allow)
            r = allow_add(policy, given->text, err);
        else if (given->option == &option_secret)
            r = secret_add(policy, given->text, !path, err);
        else if (given->option == &option_profile)
            r = list_add(policy, "profile", json_string(given->text), err);
    }
    if (r == 0)
        *out = TAKE(policy);
    return r;
}

json_t *policy_closed(void)
{
    return json_pack("{s{ss}}", "egress", "default_action", "deny");
}
