#include "services/api/spec/command_spec.h"

#include "services/api/json/field_map.h"

#include <string.h>

#define ARGV_MAX_COUNT 4096
#define ARGV_MAX_BYTES 262144

int command_spec_argv(const json_t *body, struct arena *arena, Guest__Command *command, struct error *err)
{
    json_t *words = NULL;
    int r = field_array(body, "command", ARGV_MAX_COUNT, &words, err);
    if (r < 0 || !words)
        return r;
    size_t count = json_array_size(words);
    const char **argv = arena_alloc(arena, count, sizeof(*argv));
    if (!argv)
        return error_no_memory(err);

    size_t total_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        argv[i] = json_string_value(json_array_get(words, i));
        if (!argv[i])
            return field_wrong_shape(err, "command", "an array of strings");
        total_bytes += strlen(argv[i]);
    }
    if (count == 0 || !argv[0][0])
        return field_refuse(err, "command", "must start with the name of a program");
    if (total_bytes > ARGV_MAX_BYTES)
        return field_refuse(err, "command", "holds more than %d bytes in all", ARGV_MAX_BYTES);
    command->argv = argv;
    command->n_argv = count;
    return 0;
}

bool command_spec_is_variable(const char *name)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
    return !name[strspn(name, allowed)] && !(name[0] >= '0' && name[0] <= '9');
}

int command_spec_variables(const json_t *body, const char *name, struct arena *arena, size_t *count,
                           Guest__Variable ***env, struct error *err)
{
    static const struct map_limits limits = {
        .entries = 256, .key_bytes = 128, .text_bytes = 8192, .total_bytes = 65536
    };
    struct map_entry *entries = NULL;
    size_t entry_count = 0;
    int r = field_map(body, name, &limits, arena, &entries, &entry_count, err);
    if (r < 0 || entry_count == 0)
        return r;
    Guest__Variable *variables = arena_alloc(arena, entry_count, sizeof(*variables));
    Guest__Variable **pointers = arena_alloc(arena, entry_count, sizeof(Guest__Variable *));
    if (!variables || !pointers)
        return error_no_memory(err);

    for (size_t i = 0; i < entry_count; i++) {
        if (!json_is_string(entries[i].value))
            return field_wrong_shape(err, name, "an object of strings");
        if (strchr(entries[i].key, '='))
            return field_refuse(err, name, "has '=' in the name '%s'", entries[i].key);
        guest__variable__init(&variables[i]);
        variables[i].name = entries[i].key;
        variables[i].value = json_string_value(entries[i].value);
        pointers[i] = &variables[i];
    }
    *count = entry_count;
    *env = pointers;
    return 0;
}

int command_spec_env(const json_t *body, struct arena *arena, size_t *count, Guest__Variable ***env, struct error *err)
{
    int r = command_spec_variables(body, "env", arena, count, env, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < *count; i++)
        if (!command_spec_is_variable((*env)[i]->name))
            return field_refuse(err, "env", "has the name '%s', which is not [A-Za-z_][A-Za-z0-9_]*", (*env)[i]->name);
    return 0;
}

static int parse_dimension(const json_t *size, const char *name, const char *key, uint32_t *out, struct error *err)
{
    const json_t *value = json_object_get(size, key);
    if (!json_is_integer(value))
        return field_wrong_shape(err, name, "an object of the integers cols and rows");
    if (json_integer_value(value) < 1 || json_integer_value(value) > UINT16_MAX)
        return field_refuse(err, name, "must have %s from 1 to %d", key, UINT16_MAX);
    *out = (uint32_t)json_integer_value(value);
    return 0;
}

int command_spec_size(const json_t *body, const char *name, struct arena *arena, Guest__TerminalSize **out,
                      struct error *err)
{
    const json_t *given = field_get(body, name);
    if (!given)
        return 0;
    Guest__TerminalSize *size = arena_alloc(arena, 1, sizeof(*size));
    if (!size)
        return error_no_memory(err);
    guest__terminal_size__init(size);
    if (parse_dimension(given, name, "cols", &size->cols, err) < 0 ||
        parse_dimension(given, name, "rows", &size->rows, err) < 0)
        return -EINVAL;
    *out = size;
    return 0;
}

int command_spec_parse(const json_t *body, struct arena *arena, Guest__Command *out, struct error *err)
{
    Guest__Command command = GUEST__COMMAND__INIT;
    bool opens_stdin = false, retains = false;
    if (field_require(body, "command", err) < 0 || command_spec_argv(body, arena, &command, err) < 0 ||
        field_text(body, "cwd", COMMAND_CWD_MAX_BYTES, &command.cwd, err) < 0 ||
        command_spec_env(body, arena, &command.n_env, &command.env, err) < 0 ||
        field_text(body, "user", COMMAND_USER_MAX_BYTES, &command.user, err) < 0 ||
        field_duration_ms(body, "timeout", &command.timeout_ms, err) < 0 ||
        field_flag(body, "stdin", &opens_stdin, err) < 0 ||
        command_spec_size(body, "pty", arena, &command.pty, err) < 0 || field_flag(body, "retain", &retains, err) < 0)
        return error_kind_code(err->kind);
    command.open_stdin = opens_stdin;
    command.retain = retains;
    *out = command;
    return 0;
}
