#include "services/api/native/network/profile.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/id.h"
#include "lib/text.h"
#include "services/api/http/json_text.h"
#include "services/api/json/field.h"
#include "services/api/spec/policy_spec.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>

#define PROFILES_MAX 8
#define EXTENSION ".json"

static int is_profile_file(const struct dirent *entry)
{
    const char *dot = strchr(entry->d_name, '.');
    return dot && dot != entry->d_name && strcmp(dot, EXTENSION) == 0;
}

static int refuse_unknown(const char *profiles_dir, const char *name, struct error *err)
{
    CLEANUP(freep) struct dirent **entries = NULL;
    int count = scandir(profiles_dir, &entries, is_profile_file, alphasort);
    char names[256] = "";
    for (int i = 0; i < count; i++) {
        size_t used = strlen(names);
        (void)text_format(names + used, sizeof(names) - used, "%s%.*s", i > 0 ? ", " : "",
                          (int)strcspn(entries[i]->d_name, "."), entries[i]->d_name);
        free(entries[i]);
    }
    return field_refuse(err, "profile", "'%.64s' does not exist; the operator has written %s", name,
                        count > 0 ? names : "none");
}

static int parse_profile(const char *text, size_t size, json_t **out, struct error *err)
{
    size_t skipped = text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    CLEANUP(json_decrefp) json_t *profile = NULL;
    int r = json_text_parse((struct span){ (const uint8_t *)text + skipped, size - skipped }, &profile, err);
    if (r < 0)
        return r;
    if (field_get(profile, "profile"))
        return field_refuse(err, "profile", "cannot be used in a profile");

    CLEANUP(arena_clear) struct arena arena = { 0 };
    Bus__Policy checked;
    r = policy_spec_parse(profile, &arena, &checked, err);
    if (r < 0)
        return r;
    *out = TAKE(profile);
    return 0;
}

static int load_profile(const char *profiles_dir, const char *name, json_t **out, struct error *err)
{
    char path[PATH_MAX];
    if (!name_is_valid(name) || text_format(path, sizeof(path), "%s/%s" EXTENSION, profiles_dir, name) < 0)
        return refuse_unknown(profiles_dir, name, err);
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(path, POLICY_DOCUMENT_MAX_BYTES, &text, &size);
    if (r == -ENOENT)
        return refuse_unknown(profiles_dir, name, err);

    r = r < 0 ? error_errno(err, r, "cannot read it") : parse_profile(text, size, out, err);
    return r < 0 ? error_refuse(err, ERROR_PRECONDITION, "the operator's profile %s is faulty: %s", name, err->message)
                 : 0;
}

/* Lists are joined and objects merged. Of other values the one that is there stays, as does one of the wrong type,
 * for the parser to refuse. */
static int merge_member(json_t *object, const char *key, const json_t *value)
{
    json_t *present = field_get(object, key);
    if (!value || json_is_null(value))
        return 0;
    if (!present)
        return json_object_set_new(object, key, json_deep_copy(value));
    return json_is_array(present) ? json_array_extend(present, (json_t *)value) : 0;
}

static int merge_policy(json_t *document, const json_t *policy)
{
    static const char *const egress_keys[] = { "default_action", "allow", "deny" };
    static const char *const keys[] = {
        "version",          "egress",
        "tls_interception", "tls_interception_exemptions",
        "credentials",      "network_credential_rules",
    };
    json_t *egress = json_object_get(document, "egress");
    for (size_t i = 0; json_is_object(egress) && i < ARRAY_SIZE(egress_keys); i++)
        if (merge_member(egress, egress_keys[i], json_object_get(json_object_get(policy, "egress"), egress_keys[i])) <
            0)
            return -ENOMEM;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (merge_member(document, keys[i], json_object_get(policy, keys[i])) < 0)
            return -ENOMEM;
    return 0;
}

static int merge_profile(const char *profiles_dir, const json_t *name, json_t *document, struct error *err)
{
    if (!json_is_string(name))
        return field_wrong_shape(err, "profile", "a name or an array of names");
    CLEANUP(json_decrefp) json_t *profile = NULL;
    int r = load_profile(profiles_dir, json_string_value(name), &profile, err);
    if (r < 0)
        return r;
    return merge_policy(document, profile) < 0 ? error_no_memory(err) : 0;
}

int profile_expand(const char *profiles_dir, const json_t *policy, json_t **out, struct error *err)
{
    CLEANUP(json_decrefp) json_t *document = json_object();
    if (!document || merge_policy(document, policy) < 0)
        return error_no_memory(err);

    const json_t *named = field_get(policy, "profile");
    if (json_array_size(named) > PROFILES_MAX)
        return field_refuse(err, "profile", "has more than %d entries", PROFILES_MAX);
    int r = named && !json_is_array(named) ? merge_profile(profiles_dir, named, document, err) : 0;
    for (size_t i = 0; r == 0 && i < json_array_size(named); i++)
        r = merge_profile(profiles_dir, json_array_get(named, i), document, err);
    if (r < 0)
        return r;

    if (json_object_update_missing_new(document, json_pack("{ss ss}", "version", "v1", "tls_interception", "on")) < 0)
        return error_no_memory(err);
    *out = TAKE(document);
    return 0;
}
