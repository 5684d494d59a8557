#include "services/api/spec/sandbox_spec.h"

#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/labels.h"
#include "lib/text.h"
#include "services/api/json/field_map.h"
#include "services/api/spec/command_spec.h"

#include <ctype.h>
#include <string.h>

#define DEFAULT_TEMPLATE "base"
#define TEMPLATE_NAME_MAX_BYTES 255
#define TEMPLATE_TAG_MAX_BYTES 128
#define TEMPLATE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define NAME_MAX_BYTES 256

#define DISK_MAX_MIB 131072

/* A client that sends it relies on it, so it is never ignored. */
static int refuse_unsupported(const json_t *body, struct error *err)
{
    if (field_get(body, "auto_lifecycle"))
        return field_refuse(err, "auto_lifecycle", "is not supported: use idle_timeout and idle_action");
    return 0;
}

static int check_runtime(const json_t *body, struct error *err)
{
    const char *runtime = "fc";
    int r = field_text(body, "runtime", NAME_MAX_BYTES, &runtime, err);
    if (r == 0 && strcmp(runtime, "fc") != 0 && strcmp(runtime, "firecracker") != 0)
        return field_refuse(err, "runtime", "'%s' is not supported: use firecracker or fc, which mean a microVM",
                            runtime);
    return r;
}

const char *template_real_name(const char *name)
{
    return strcmp(name, "seed") == 0 || strcmp(name, "e2bdev/base") == 0 ? DEFAULT_TEMPLATE : name;
}

static bool is_run_of(const char *text, const char *characters, size_t min, size_t max)
{
    size_t size = strlen(text);
    return size >= min && size <= max && strspn(text, characters) == size;
}

/* Makes it lower case, too. */
static bool is_digest(char *text)
{
    for (char *next = text; *next; next++)
        *next = (char)tolower((unsigned char)*next);
    const char *digits = text_after(text, "sha256:");
    if (!digits)
        digits = text_after(text, "blake3:");
    return digits && is_run_of(digits, "0123456789abcdef", 12, 64);
}

int sandbox_spec_template(const char *given, const char *field, struct arena *arena, Bus__CreateRequest *create,
                          struct error *err)
{
    char *name = arena_alloc(arena, strlen(given) + 1, 1);
    if (!name)
        return error_no_memory(err);
    size_t name_size = strcspn(given, ":@");
    memcpy(name, given, strlen(given) + 1);
    name[name_size] = '\0';
    char *rest = given[name_size] ? name + name_size + 1 : name + name_size;

    create->template_name = template_real_name(name);
    if (!is_run_of(create->template_name, TEMPLATE_CHARACTERS, 1, TEMPLATE_NAME_MAX_BYTES) ||
        (given[name_size] == ':' && !is_run_of(rest, TEMPLATE_CHARACTERS, 1, TEMPLATE_TAG_MAX_BYTES)) ||
        (given[name_size] == '@' && !is_digest(rest)))
        return field_refuse(
            err, field,
            "must be NAME, NAME:TAG or NAME@sha256:HEX, with a name of up to %d and a tag of up to %d of "
            "A-Za-z0-9._- and 12 to 64 hex digits",
            TEMPLATE_NAME_MAX_BYTES, TEMPLATE_TAG_MAX_BYTES);
    if (given[name_size] == '@')
        create->template_digest = rest;
    else if (strcmp(rest, "latest") != 0)
        create->template_tag = rest;
    return 0;
}

static int parse_template(const json_t *body, struct arena *arena, Bus__CreateRequest *create, struct error *err)
{
    const char *given = DEFAULT_TEMPLATE;
    int r = field_text(body, "template", TEMPLATE_NAME_MAX_BYTES + 1 + TEMPLATE_TAG_MAX_BYTES, &given, err);
    return r < 0 ? r : sandbox_spec_template(given, "template", arena, create, err);
}

/* A template, or a snapshot. */
static int parse_origin(const json_t *body, struct arena *arena, Bus__CreateRequest *create, struct error *err)
{
    if (!field_get(body, "snapshot_id"))
        return parse_template(body, arena, create, err);
    if (field_get(body, "template"))
        return field_refuse(err, "snapshot_id", "goes in place of template, not with it");

    struct snapshot_id *id = arena_alloc(arena, 1, sizeof(*id));
    if (!id)
        return error_no_memory(err);
    const char *given = "";
    int r = field_text(body, "snapshot_id", NAME_MAX_BYTES, &given, err);
    if (r == 0 && snapshot_id_parse(given, id) < 0)
        return field_refuse(err, "snapshot_id", "is malformed: it is snap_ and a UUID");
    create->snapshot_id = id->text;
    return r;
}

static bool set_metadata_value(Bus__MetadataEntry *entry, const json_t *value)
{
    if (json_is_string(value)) {
        entry->value_case = BUS__METADATA_ENTRY__VALUE_TEXT;
        entry->text = json_string_value(value);
    } else if (json_is_integer(value)) {
        entry->value_case = BUS__METADATA_ENTRY__VALUE_NUMBER;
        entry->number = json_integer_value(value);
    } else if (json_is_boolean(value)) {
        entry->value_case = BUS__METADATA_ENTRY__VALUE_FLAG;
        entry->flag = json_is_true(value);
    }
    return entry->value_case != BUS__METADATA_ENTRY__VALUE__NOT_SET;
}

int sandbox_spec_metadata(const json_t *body, struct arena *arena, size_t *count, Bus__MetadataEntry ***out,
                          struct error *err)
{
    static const struct map_limits limits = {
        .entries = 64, .key_bytes = 128, .text_bytes = 1024, .total_bytes = 16384
    };
    struct map_entry *given = NULL;
    int r = field_map(body, "metadata", &limits, arena, &given, count, err);
    if (r < 0)
        return r;
    Bus__MetadataEntry *entries = arena_alloc(arena, *count, sizeof(*entries));
    *out = arena_alloc(arena, *count, sizeof(Bus__MetadataEntry *));
    if (!entries || !*out)
        return error_no_memory(err);

    for (size_t i = 0; i < *count; i++) {
        (*out)[i] = &entries[i];
        bus__metadata_entry__init(&entries[i]);
        entries[i].key = given[i].key;
        if (!set_metadata_value(&entries[i], given[i].value))
            return field_wrong_shape(err, "metadata", "an object of strings, integers and booleans");
    }
    return 0;
}

int sandbox_spec_resources(const json_t *body, struct arena *arena, Bus__Resources **out, struct error *err)
{
    Bus__Resources *resources = arena_alloc(arena, 1, sizeof(*resources));
    if (!resources)
        return error_no_memory(err);
    bus__resources__init(resources);

    json_t *given = NULL;
    if (field_object(body, "resources", &given, err) < 0 ||
        field_u32(given, "resources.vcpu", 1, SANDBOX_VCPU_MAX, &resources->vcpu, err) < 0 ||
        field_u32(given, "resources.memory_mib", SANDBOX_MEMORY_MIN_MIB, INT32_MAX, &resources->memory_mib, err) < 0 ||
        field_u32(given, "resources.disk_mib", 1, DISK_MAX_MIB, &resources->disk_mib, err) < 0)
        return -EINVAL;
    *out = resources->vcpu || resources->memory_mib || resources->disk_mib ? resources : NULL;
    return 0;
}

static int check_most(const char *name, uint32_t wanted, uint32_t most, struct error *err)
{
    return most && wanted > most ? field_refuse(err, name, "is above the %u that the operator allows", most) : 0;
}

int sandbox_spec_check_size(const Bus__Resources *wanted, const Bus__Resources *largest, struct error *err)
{
    if (wanted && (check_most("resources.vcpu", wanted->vcpu, largest->vcpu, err) < 0 ||
                   check_most("resources.memory_mib", wanted->memory_mib, largest->memory_mib, err) < 0 ||
                   check_most("resources.disk_mib", wanted->disk_mib, largest->disk_mib, err) < 0))
        return -EINVAL;
    return 0;
}

static int check_same(const char *name, uint32_t wanted, uint32_t fixed, struct error *err)
{
    return wanted && wanted != fixed ? field_refuse(err, name, "differs from the snapshot's %u", fixed) : 0;
}

int sandbox_spec_check_same(const Bus__Resources *wanted, const Bus__Resources *of_snapshot, struct error *err)
{
    if (check_same("resources.vcpu", wanted->vcpu, of_snapshot->vcpu, err) < 0 ||
        check_same("resources.memory_mib", wanted->memory_mib, of_snapshot->memory_mib, err) < 0 ||
        check_same("resources.disk_mib", wanted->disk_mib, of_snapshot->disk_mib, err) < 0)
        return -EINVAL;
    return 0;
}

int sandbox_spec_idle_timeout(const json_t *body, const char *name, uint64_t *out_ms, struct error *err)
{
    int r = field_duration_ms(body, name, out_ms, err);
    if (r == 0 && *out_ms % 1000 != 0)
        return field_refuse(err, name, "must be a whole number of seconds");
    return r;
}

static int parse_idle_policy(const json_t *body, struct arena *arena, Bus__IdlePolicy **out, struct error *err)
{
    static const char *const actions[] = { "suspend", "delete", NULL };
    uint64_t timeout_ms = 0;
    unsigned deletes = 0;
    if (sandbox_spec_idle_timeout(body, "idle_timeout", &timeout_ms, err) < 0 ||
        field_choice(body, "idle_action", actions, &deletes, err) < 0)
        return -EINVAL;
    if (timeout_ms == 0)
        return field_get(body, "idle_action") ? field_refuse(err, "idle_action", "needs idle_timeout") : 0;

    *out = arena_alloc(arena, 1, sizeof(**out));
    if (!*out)
        return error_no_memory(err);
    bus__idle_policy__init(*out);
    (*out)->timeout_ms = timeout_ms;
    (*out)->deletes = deletes == 1;
    return 0;
}

static int parse_host_labels(const json_t *body, struct arena *arena, Bus__CreateRequest *create, struct error *err)
{
    static const struct map_limits limits = { .entries = LABELS_MAX,
                                              .key_bytes = NAME_SIZE - 1,
                                              .text_bytes = NAME_SIZE - 1,
                                              .total_bytes = LABELS_MAX * LABEL_SIZE };
    struct map_entry *given = NULL;
    int r = field_map(body, "host_labels", &limits, arena, &given, &create->n_host_labels, err);
    if (r < 0 || create->n_host_labels == 0)
        return r;
    struct labels *labels = arena_alloc(arena, 1, sizeof(*labels));
    create->host_labels = arena_alloc(arena, create->n_host_labels, sizeof(char *));
    if (!labels || !create->host_labels)
        return error_no_memory(err);

    labels->count = 0;
    for (size_t i = 0; i < create->n_host_labels; i++) {
        if (!json_is_string(given[i].value))
            return field_wrong_shape(err, "host_labels", "an object of strings");
        struct error why = { 0 };
        if (labels_add(labels, given[i].key, json_string_value(given[i].value), &why) < 0)
            return field_refuse(err, "host_labels", "is malformed: %s", why.message);
        create->host_labels[i] = labels->texts[i];
    }
    return 0;
}

static int parse_preferred_host(const json_t *body, const char **out, struct error *err)
{
    int r = field_text(body, "preferred_host", NAME_SIZE - 1, out, err);
    if (r == 0 && **out && !name_is_valid(*out))
        return field_refuse(err, "preferred_host", "must be a host's name: letters, digits, - and _");
    return r;
}

int sandbox_spec_parse(const json_t *body, struct arena *arena, Bus__CreateRequest *out, struct error *err)
{
    Bus__CreateRequest create = BUS__CREATE_REQUEST__INIT;
    if (refuse_unsupported(body, err) < 0 || check_runtime(body, err) < 0 ||
        parse_origin(body, arena, &create, err) < 0 ||
        field_text(body, "name", NAME_MAX_BYTES, &create.name, err) < 0 ||
        command_spec_variables(body, "env", arena, &create.n_env, &create.env, err) < 0 ||
        sandbox_spec_metadata(body, arena, &create.n_metadata, &create.metadata, err) < 0 ||
        sandbox_spec_resources(body, arena, &create.resources, err) < 0 ||
        parse_idle_policy(body, arena, &create.idle, err) < 0 || parse_host_labels(body, arena, &create, err) < 0 ||
        parse_preferred_host(body, &create.preferred_host, err) < 0)
        return error_kind_code(err->kind);
    *out = create;
    return 0;
}

int sandbox_spec_parse_update(const json_t *body, struct arena *arena, Bus__Update *out, struct error *err)
{
    Bus__Update update = BUS__UPDATE__INIT;
    update.replaces_metadata = field_get(body, "metadata") != NULL;
    if (refuse_unsupported(body, err) < 0 ||
        sandbox_spec_metadata(body, arena, &update.n_metadata, &update.metadata, err) < 0 ||
        sandbox_spec_resources(body, arena, &update.resources, err) < 0)
        return error_kind_code(err->kind);
    if (field_get(body, "snapshot_id"))
        return field_refuse(err, "snapshot_id", "cannot be changed: use the action :rollback");
    if (update.resources && update.resources->disk_mib)
        return field_refuse(err, "resources.disk_mib", "cannot be changed");
    *out = update;
    return 0;
}
