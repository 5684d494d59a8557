#include "lib/config.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <ctype.h>
#include <iconv.h>
#include <ini.h>
#include <inttypes.h>
#include <string.h>

#define FILE_MAX_BYTES ((size_t)1024 * 1024)
#define LINE_MAX_BYTES 8192

static const char *const all_sections[] = {
    "api", "broker", "bus", "gateway", "host", "log", "metrics", "scheduler", "store", "up", "worker", NULL,
};

/* A value that the file or the environment gave. */
struct setting {
    struct setting *next;
    const struct config_key *key;
    char text[];
};

struct config {
    const struct config_section *sections;
    size_t section_count;
    struct setting *settings;
};

static int word_find(const char *const *words, const char *word)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], word) == 0)
            return i;
    return -1;
}

static int choice_parse(const char *const *choices, const char *text, unsigned *out, struct error *err)
{
    int index = word_find(choices, text);
    if (index >= 0) {
        *out = (unsigned)index;
        return 0;
    }
    char list[256] = "";
    for (size_t i = 0; choices[i]; i++)
        text_format(list + strlen(list), sizeof(list) - strlen(list), "%s%s", i > 0 ? ", " : "", choices[i]);
    return error_refuse(err, ERROR_INVALID, "\"%s\" is not one of %s", text, list);
}

static int duration_parse(const char *text, uint64_t *out, struct error *err)
{
    char lower[64];
    int r = text_copy(lower, sizeof(lower), text);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (r < 0 || text_to_duration_ms(lower, out) < 0)
        return error_refuse(err, ERROR_INVALID, "\"%s\" is not a duration such as 30s, 1.5m, 6h or 7d", text);
    return 0;
}

static int value_store(const struct config_section *section, const struct config_key *key, const char *text,
                       struct error *err)
{
    static const char *const flags[] = { "no", "yes", "false", "true", "off", "on", "0", "1", NULL };
    void *field = (char *)section->values + key->offset;
    uint64_t number = 0;
    unsigned index = 0;
    int r;

    switch (key->type) {
    case CONFIG_TEXT:
        *(const char **)field = text;
        return *text && key->check ? key->check(text, err) : 0;
    case CONFIG_NUMBER:
        if (text_to_u64(text, key->max, &number) < 0 || number < key->min)
            return error_refuse(err, ERROR_INVALID, "\"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, text,
                                key->min, key->max);
        *(uint64_t *)field = number;
        return 0;
    case CONFIG_DURATION:
        return duration_parse(text, field, err);
    case CONFIG_FLAG:
        r = choice_parse(flags, text, &index, err);
        *(bool *)field = index % 2;
        return r;
    default:
        return choice_parse(key->choices, text, field, err);
    }
}

static const struct config_section *section_find(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->section_count; i++)
        if (strcasecmp(config->sections[i].name, name) == 0)
            return &config->sections[i];
    return NULL;
}

static const struct config_key *key_find(const struct config_section *section, const char *name)
{
    for (size_t i = 0; i < section->key_count; i++)
        if (strcasecmp(section->keys[i].name, name) == 0)
            return &section->keys[i];
    return NULL;
}

static bool key_is_set(const struct config *config, const struct config_key *key)
{
    for (const struct setting *setting = config->settings; setting; setting = setting->next)
        if (setting->key == key)
            return true;
    return false;
}

static int config_set(struct config *config, const struct config_section *section, const char *name, const char *text,
                      bool from_file, struct error *err)
{
    const struct config_key *key = key_find(section, name);
    if (!key && section->is_partial)
        return 0;
    if (!key)
        return error_refuse(err, ERROR_INVALID, "unknown key \"%s\" in [%s]", name, section->name);
    if (from_file && key_is_set(config, key))
        return error_refuse(err, ERROR_INVALID, "%s.%s is set twice", section->name, key->name);

    size_t size = strlen(text);
    if (from_file && size >= 2 && strchr("\"'", text[0]) && text[size - 1] == text[0]) {
        text++;
        size -= 2;
    }
    struct setting *setting = calloc(1, sizeof(*setting) + size + 1);
    if (!setting)
        return error_no_memory(err);
    memcpy(setting->text, text, size);
    setting->key = key;
    setting->next = config->settings;
    config->settings = setting;

    int r = value_store(section, key, setting->text, err);
    return r < 0 ? error_wrap(err, r, "%s.%s", section->name, key->name) : 0;
}

struct parse {
    struct config *config;
    const char *rest;
    int line;
    int result;
    struct error *err;
};

/* Feeds inih, so that we know the line. Indentation goes: inih would take it for a continued value. */
static char *line_next(char *out, int size, void *stream)
{
    struct parse *parse = stream;
    if (parse->result < 0 || !*parse->rest)
        return NULL;
    parse->line++;
    const char *start = parse->rest + strspn(parse->rest, " \t");
    size_t length = strcspn(start, "\r\n");
    if (length >= (size_t)size) {
        parse->result = error_refuse(parse->err, ERROR_INVALID, "the line is longer than %d bytes", size - 1);
        return NULL;
    }
    memcpy(out, start, length);
    out[length] = '\0';
    parse->rest = start + length;
    parse->rest += *parse->rest == '\r';
    parse->rest += *parse->rest == '\n';
    return out;
}

static int pair_apply(struct config *config, const char *section_text, const char *name, const char *value,
                      struct error *err)
{
    char section_name[32] = "";
    char extra;
    int words = sscanf(section_text, "%31s %c", section_name, &extra);
    if (words < 1)
        return error_refuse(err, ERROR_INVALID, "\"%s\" stands before any [section]", name);
    const struct config_section *section = section_find(config, section_name);
    if (words > 1 || (!section && word_find(all_sections, section_name) < 0))
        return error_refuse(err, ERROR_INVALID, "\"%s\" is in the unknown section [%s]", name, section_text);
    return section ? config_set(config, section, name, value, true, err) : 0;
}

static int on_pair(void *user, const char *section, const char *name, const char *value)
{
    struct parse *parse = user;
    parse->result = pair_apply(parse->config, section, name, value, parse->err);
    return 1;
}

/* Windows' tools save UTF-16, always with a byte order mark. `out` is terminated. */
static int text_decode(const char *bytes, size_t size, struct buffer *out, struct error *err)
{
    bool is_utf16 = size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    size_t room_size = 2 * size;
    char *room = (char *)buffer_reserve(out, room_size + 1);
    if (!room)
        return error_no_memory(err);

    char *end = room;
    if (is_utf16) {
        iconv_t converter = iconv_open("UTF-8", "UTF-16");
        if ((intptr_t)converter == -1)
            return error_errno(err, -errno, "cannot read UTF-16; save it as UTF-8");
        char *in = (char *)bytes;
        iconv(converter, &in, &size, &end, &room_size);
        iconv_close(converter);
        if (size > 0)
            return error_refuse(err, ERROR_INVALID, "it is damaged UTF-16; save it as UTF-8");
    } else {
        end = mempcpy(room, bytes, size);
    }
    *end = '\0';
    if (room + strlen(room) != end)
        return error_refuse(err, ERROR_INVALID, "it holds a NUL byte; save it as UTF-8 text");
    return 0;
}

static int file_apply(struct config *config, const char *origin, const char *bytes, size_t size, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer text = { 0 };
    int r = text_decode(bytes, size, &text, err);
    if (r < 0)
        return error_wrap(err, r, "%s", origin);

    static char comment_marks[] = ";#";
    ini_inline_comment_prefixes = comment_marks;
    ini_max_line = LINE_MAX_BYTES;
    const char *after_mark = text_after((char *)text.data, BYTE_ORDER_MARK);
    struct parse parse = { .config = config, .rest = after_mark ? after_mark : (char *)text.data, .err = err };
    int bad_line = ini_parse_stream(line_next, &parse, on_pair, &parse);
    if (bad_line != 0)
        return error_refuse(err, ERROR_INVALID, "%s:%d: expected [section] or key = value", origin, bad_line);
    return parse.result < 0 ? error_wrap(err, parse.result, "%s:%d", origin, parse.line) : 0;
}

static int environment_apply(struct config *config, struct error *err)
{
    for (char **entry = environ; *entry; entry++) {
        char section_name[32];
        char name[64];
        int value_at = 0;
        if (sscanf(*entry, "BERTH_%31[^_=]_%63[^=]=%n", section_name, name, &value_at) != 2 || value_at == 0)
            continue;
        const struct config_section *section = section_find(config, section_name);
        /* That one is the client's key, not a setting of the API. */
        if (!section || text_after(*entry, "BERTH_API_KEY="))
            continue;
        int r = config_set(config, section, name, *entry + value_at, false, err);
        if (r < 0)
            return error_wrap(err, r, "BERTH_%s_%s", section_name, name);
    }
    return 0;
}

int config_parse(const char *origin, const char *text, size_t size, const struct config_section *sections,
                 size_t section_count, struct config **out, struct error *err)
{
    CLEANUP(config_freep) struct config *config = malloc(sizeof(*config));
    if (!config)
        return error_no_memory(err);
    *config = (struct config){ .sections = sections, .section_count = section_count };

    for (const struct config_section *section = sections; section < sections + section_count; section++) {
        for (const struct config_key *key = section->keys; key < section->keys + section->key_count; key++) {
            int r = value_store(section, key, key->fallback ? key->fallback : "", err);
            if (r < 0)
                return error_wrap(err, r, "the default of %s.%s", section->name, key->name);
        }
    }
    int r = file_apply(config, origin, text, size, err);
    if (r < 0)
        return r;
    *out = TAKE(config);
    return 0;
}

int config_load(const char *path, const struct config_section *sections, size_t section_count, struct config **out,
                struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = path ? fs_read(path, FILE_MAX_BYTES, &text, &size) : 0;
    if (r == -EFBIG)
        return error_refuse(err, ERROR_INVALID, "%s is larger than %zu bytes", path, FILE_MAX_BYTES);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", path);

    CLEANUP(config_freep) struct config *config = NULL;
    r = config_parse(path ? path : "", text ? text : "", size, sections, section_count, &config, err);
    if (r == 0)
        r = environment_apply(config, err);
    if (r < 0)
        return r;
    *out = TAKE(config);
    return 0;
}

void config_freep(struct config **config)
{
    if (!*config)
        return;
    for (struct setting *setting = (*config)->settings, *next; setting; setting = next) {
        next = setting->next;
        explicit_bzero(setting->text, strlen(setting->text));
        free(setting);
    }
    free(TAKE(*config));
}
