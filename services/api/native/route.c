#include "services/api/native/route.h"

#include "lib/text.h"
#include "services/api/native/failure.h"

#include <assert.h>
#include <string.h>

enum fit {
    FIT_NONE,
    FIT_BUT_FOR_ACTION, /* All matches up to a ':', and what follows it does not. */
    FIT_WHOLE,
};

/* Reads "{name}" or "{name...}" from the pattern, and its value from the path. */
static bool take_param(const char **pattern, const char **path, struct route_match *match)
{
    const char *name = *pattern + 1;
    size_t name_size = strcspn(name, ".}");
    bool takes_rest = name[name_size] == '.';
    size_t value_size = strcspn(*path, takes_rest ? "" : "/:");

    assert(match->param_count < ROUTE_PARAMS_MAX);
    match->params[match->param_count++] = (struct route_param){ name, *path, name_size, value_size };
    *pattern = name + strcspn(name, "}") + 1;
    *path += value_size;
    return takes_rest || value_size > 0;
}

static enum fit fit_pattern(const char *pattern, const char *path, struct route_match *match)
{
    for (;;) {
        if (*pattern == '{') {
            if (!take_param(&pattern, &path, match))
                return FIT_NONE;
        } else if (*pattern != *path) {
            return FIT_NONE;
        } else if (*pattern == '\0') {
            return FIT_WHOLE;
        } else if (*pattern == ':' && !strchr(path, '/')) {
            return strcmp(pattern, path) == 0 ? FIT_WHOLE : FIT_BUT_FOR_ACTION;
        } else {
            pattern++;
            path++;
        }
    }
}

const char *route_plain_path(const char *path)
{
    return text_after(path, "/api/v1/") ? path + strlen("/api") : path;
}

int route_find(const char *method, const char *path, struct route_match *out, struct error *err)
{
    *out = (struct route_match){ 0 };
    bool has_unknown_action = false;
    for (size_t i = 0; i < native_route_count; i++) {
        const struct route *route = &native_routes[i];
        struct route_match match = { .route = route };
        enum fit fit = fit_pattern(route->path, route_plain_path(path), &match);
        has_unknown_action |= fit == FIT_BUT_FOR_ACTION;
        if (fit != FIT_WHOLE)
            continue;
        if (strcmp(route->method, method) == 0 || strcmp(route->method, "*") == 0) {
            *out = match;
            return 0;
        }
        size_t used = strlen(out->allowed);
        (void)text_format(out->allowed + used, sizeof(out->allowed) - used, "%s%s", used ? ", " : "", route->method);
    }

    if (out->allowed[0])
        return failure_set_status(err, error_refuse(err, ERROR_INVALID, "this path takes only %s", out->allowed), 405);
    if (has_unknown_action)
        return error_refuse(err, ERROR_INVALID, "there is no action '%.64s' here", strrchr(path, ':'));
    return error_refuse(err, ERROR_NOT_FOUND, "there is no route %.16s %.256s", method, path);
}
