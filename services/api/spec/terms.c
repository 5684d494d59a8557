#include "services/api/spec/terms.h"

#include "lib/cleanup.h"
#include "lib/host_name.h"
#include "lib/text.h"
#include "lib/url_path.h"

#include <string.h>
#include <strings.h>

#define METHODS_MAX 16
#define METHOD_MAX_BYTES 24
#define PATH_PREFIX_MAX_BYTES 1024
#define WILDCARD "*."

struct field_path field_path_key(const char *parent, const char *key)
{
    struct field_path path;
    (void)text_format(path.text, sizeof(path.text), "%s.%s", parent, key);
    return path;
}

struct field_path field_path_index(const char *parent, size_t index)
{
    struct field_path path;
    (void)text_format(path.text, sizeof(path.text), "%s[%zu]", parent, index);
    return path;
}

int terms_check_keys(json_t *value, const char *name, const char *const *keys, struct error *err)
{
    if (!json_is_object(value))
        return field_wrong_shape(err, name, "an object");
    const char *key;
    json_t *member;
    json_object_foreach (value, key, member) {
        size_t i = 0;
        while (keys[i] && strcmp(keys[i], key) != 0)
            i++;
        if (!keys[i])
            return field_refuse(err, name, "has the unknown key '%.64s'", key);
    }
    return 0;
}

int terms_host(const json_t *object, const char *name, unsigned forms, struct arena *arena, const char **out,
               struct error *err)
{
    const char *text = NULL;
    int r = field_text(object, name, strlen(WILDCARD) + HOST_NAME_SIZE, &text, err);
    return r < 0 || !text ? r : terms_host_text(text, name, forms, arena, out, err);
}

int terms_host_text(const char *text, const char *name, unsigned forms, struct arena *arena, const char **out,
                    struct error *err)
{
    const char *below = text_after(text, WILDCARD);
    if (!(forms & (below ? HOST_WILDCARD : HOST_EXACT)))
        return field_refuse(err, name, below ? "takes no wildcard" : "must start with " WILDCARD);

    char normal[HOST_NAME_SIZE];
    const char *given = below ? below : text;
    if (host_name_normalize(given, strlen(given), normal) < 0 || !strchr(normal, '.'))
        return field_refuse(err, name,
                            "is '%s', which is not a host name of two labels or more, with no scheme or port", text);
    size_t size = strlen(WILDCARD) + strlen(normal) + 1;
    char *host = arena_alloc(arena, size, 1);
    if (!host)
        return error_no_memory(err);
    (void)text_format(host, size, "%s%s", below ? WILDCARD : "", normal);
    *out = host;
    return 0;
}

int terms_methods(const json_t *object, const char *name, struct arena *arena, size_t *count, const char ***out,
                  struct error *err)
{
    json_t *list = NULL;
    int r = field_array(object, name, METHODS_MAX, &list, err);
    if (r < 0 || !list)
        return r;
    if (json_array_size(list) == 0)
        return field_refuse(err, name, "is empty: name a method, or leave it out for all");
    const char **methods = arena_alloc(arena, json_array_size(list), sizeof(*methods));
    if (!methods)
        return error_no_memory(err);

    for (size_t i = 0; i < json_array_size(list); i++) {
        methods[i] = json_string_value(json_array_get(list, i));
        if (!methods[i])
            return field_wrong_shape(err, name, "an array of strings");
        size_t size = strspn(methods[i], "ABCDEFGHIJKLMNOPQRSTUVWXYZ-");
        if (size == 0 || size > METHOD_MAX_BYTES || methods[i][size])
            return field_refuse(err, name, "has '%.32s', which is not a method in capitals, such as GET", methods[i]);
    }
    *count = json_array_size(list);
    *out = methods;
    return 0;
}

int terms_path_prefix(const json_t *object, const char *name, const char **out, struct error *err)
{
    const char *prefix = NULL;
    int r = field_text(object, name, PATH_PREFIX_MAX_BYTES, &prefix, err);
    if (r < 0 || !prefix)
        return r;
    if (!url_path_is_plain(prefix) || strpbrk(prefix, "?#"))
        return field_refuse(err, name, "must start with /, and have no %%, ;, ?, #, \\, //, dot segment or space");
    *out = prefix;
    return 0;
}

int terms_check_header(const char *header, const char *name, struct error *err)
{
    static const char token[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
    static const char *const framing[] = {
        "host", "content-length", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade",
    };
    if (header[strspn(header, token)])
        return field_refuse(err, name, "is not a header's name");
    bool is_framing = strncasecmp(header, "proxy-", strlen("proxy-")) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(framing); i++)
        is_framing |= strcasecmp(header, framing[i]) == 0;
    return is_framing ? field_refuse(err, name, "is %s, which routes or frames a request", header) : 0;
}
