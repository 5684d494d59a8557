#include "cli/verbs/request.h"

#include "cli/client/field.h"
#include "lib/cleanup.h"

#include <inttypes.h>

const struct command_option option_name = { "name", 0, OPTION_TEXT, "NAME", "A name for the sandbox" };
const struct command_option option_template = { "template", 0, OPTION_TEXT, "TEMPLATE",
                                                "Its template (default: base)" };
const struct command_option option_snapshot = { "snapshot", 0, OPTION_TEXT, "SNAPSHOT",
                                                "Start from this, in place of a template" };
const struct command_option option_cpus = { "cpus", 0, OPTION_NUMBER, "N", "Its virtual CPUs", 1, UINT16_MAX };
const struct command_option option_memory = { "memory", 'm', OPTION_SIZE, "SIZE", "Its memory, such as 512m or 2g" };
const struct command_option option_disk = { "disk", 0, OPTION_SIZE, "SIZE", "Its disk, such as 20g" };
const struct command_option option_label = { "label", 'l', OPTION_TEXT, "KEY=VALUE", "Add to its metadata" };
const struct command_option option_host_label = { "host-label", 0, OPTION_TEXT, "KEY=VALUE",
                                                  "Run it only on hosts with this label" };
const struct command_option option_idle_timeout = { "idle-timeout", 0, OPTION_DURATION, "TIME",
                                                    "Suspend it after this long idle, such as 10m" };

const struct command_option option_env = { "env", 'e', OPTION_TEXT, "NAME[=VALUE]",
                                           "Set a variable; with no value, pass ours on" };
const struct command_option option_workdir = { "workdir", 'w', OPTION_TEXT, "PATH",
                                               "The working directory (default: the user's home)" };
const struct command_option option_user = { "user", 'u', OPTION_TEXT, "USER",
                                            "The user in the sandbox (default: user)" };
const struct command_option option_timeout = { "timeout", 0, OPTION_DURATION, "TIME",
                                               "End the command after this long, with code 124" };

int request_pairs(const struct arguments *args, const struct command_option *option, json_t **out, struct error *err)
{
    json_auto_t *pairs = json_object();
    size_t position = 0;
    for (const char *pair = NULL; (pair = arguments_next(args, option, &position));) {
        const char *equals = strchrnul(pair, '=');
        if (equals == pair)
            return usage_refuse(err, "--%s takes %s, not \"%s\"", option->name, option->value_name, pair);
        const char *value = *equals ? equals + 1 : "";
        if (!*equals && option == &option_env)
            value = getenv(pair);
        if (value && json_object_setn_new(pairs, pair, (size_t)(equals - pair), json_string(value)) < 0)
            return error_refuse(err, ERROR_INVALID, "--%s %.*s is not valid UTF-8", option->name, (int)(equals - pair),
                                pair);
    }
    *out = TAKE(pairs);
    return 0;
}

static int pairs_set(json_t *request, const char *key, const struct arguments *args,
                     const struct command_option *option, struct error *err)
{
    json_t *pairs = NULL;
    int r = request_pairs(args, option, &pairs, err);
    if (r == 0 && json_object_set_new(request, key, pairs) < 0)
        return error_no_memory(err);
    return r;
}

static int policy_set(json_t *request, const struct arguments *args, struct error *err)
{
    json_t *policy = NULL;
    int r = policy_from_arguments(args, &policy, err);
    if (policy && json_object_set_new(request, "network_policy", policy) < 0)
        return error_no_memory(err);
    return r;
}

/* These two give NULL for an option that was not given, which json_pack()'s `o*` leaves out. */
static json_t *number_of(const struct arguments *args, const struct command_option *option)
{
    return arguments_has(args, option) ? json_integer((json_int_t)arguments_number(args, option, 0)) : NULL;
}

static json_t *duration_of(const struct arguments *args, const struct command_option *option)
{
    uint64_t ms = arguments_number(args, option, 0);
    if (ms % 1000)
        return json_sprintf("%" PRIu64 ".%03" PRIu64 "s", ms / 1000, ms % 1000);
    return ms ? json_sprintf("%" PRIu64 "s", ms / 1000) : NULL;
}

int request_for_sandbox(const struct arguments *args, json_t **out, struct error *err)
{
    json_auto_t *request =
        json_pack("{s{so*so*so*}so*}", "resources", "vcpu", number_of(args, &option_cpus), "memory_mib",
                  number_of(args, &option_memory), "disk_mib", number_of(args, &option_disk), "idle_timeout",
                  duration_of(args, &option_idle_timeout));
    int r = pairs_set(request, "env", args, &option_env, err);
    if (r == 0)
        r = pairs_set(request, "metadata", args, &option_label, err);
    if (r == 0 && arguments_has(args, &option_host_label))
        r = pairs_set(request, "host_labels", args, &option_host_label, err);
    if (r == 0)
        r = policy_set(request, args, err);
    if (r == 0)
        r = field_set_text(request, "name", arguments_text(args, &option_name, NULL), err);
    if (r == 0)
        r = field_set_text(request, "template", arguments_text(args, &option_template, NULL), err);
    if (r == 0)
        *out = TAKE(request);
    return r;
}

int request_make_temporary(json_t *request, const char *idle_timeout, struct error *err)
{
    if (!json_object_get(request, "idle_timeout") &&
        json_object_update_new(request, json_pack("{ssss}", "idle_timeout", idle_timeout, "idle_action", "delete")) < 0)
        return error_no_memory(err);
    return 0;
}

int request_for_command(const struct arguments *args, const char *const *argv, json_t **out, struct error *err)
{
    json_auto_t *request = json_pack("{s[]so*}", "command", "timeout", duration_of(args, &option_timeout));
    int r = pairs_set(request, "env", args, &option_env, err);
    for (size_t i = 0; r == 0 && argv[i]; i++)
        if (json_array_append_new(json_object_get(request, "command"), json_string(argv[i])) < 0)
            r = error_refuse(err, ERROR_INVALID, "the argument \"%s\" is not valid UTF-8", argv[i]);
    if (r == 0)
        r = field_set_text(request, "cwd", arguments_text(args, &option_workdir, NULL), err);
    if (r == 0)
        r = field_set_text(request, "user", arguments_text(args, &option_user, NULL), err);
    if (r == 0)
        *out = TAKE(request);
    return r;
}
