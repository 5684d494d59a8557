#include "services/api/e2b/route.h"

#include "services/api/e2b/query.h"

#include <assert.h>
#include <string.h>

/* The parameters point into the path. */
static bool fits(const char *pattern, const char *path, struct span params[E2B_PARAMS_MAX])
{
    for (size_t count = 0;; pattern++) {
        if (*pattern == '+')
            return !*path || *path == '/';
        if (*pattern == '*') {
            size_t size = strcspn(path, "/");
            if (size == 0)
                return false;
            assert(count < E2B_PARAMS_MAX);
            params[count++] = (struct span){ (const uint8_t *)path, size };
            path += size;
        } else if (*pattern != *path++) {
            return false;
        } else if (!*pattern) {
            return true;
        }
    }
}

bool e2b_route_has_path(const struct e2b_route *routes, const char *path)
{
    struct span params[E2B_PARAMS_MAX];
    while (routes->path && !fits(routes->path, path, params))
        routes++;
    return routes->path != NULL;
}

static int decode_params(const struct span raw[E2B_PARAMS_MAX], struct arena *arena, const char *params[E2B_PARAMS_MAX],
                         struct error *err)
{
    for (size_t i = 0; i < E2B_PARAMS_MAX && raw[i].size > 0; i++) {
        char *text = arena_alloc(arena, raw[i].size + 1, 1);
        if (!text)
            return error_no_memory(err);
        if (e2b_unescape(memcpy(text, raw[i].data, raw[i].size)) < 0)
            return error_refuse(err, ERROR_INVALID, "the path holds a NUL");
        params[i] = text;
    }
    return 0;
}

int e2b_route_find(const struct e2b_route *routes, const char *method, const char *path, struct arena *arena,
                   const struct e2b_route **out, const char *params[E2B_PARAMS_MAX], struct error *err)
{
    for (const struct e2b_route *route = routes; route->path; route++) {
        struct span raw[E2B_PARAMS_MAX] = { 0 };
        if ((strcmp(route->method, method) == 0 || strcmp(route->method, "*") == 0) && fits(route->path, path, raw)) {
            *out = route;
            return decode_params(raw, arena, params, err);
        }
    }
    int r = error_refuse(err, ERROR_NOT_FOUND, "there is no route %.16s %.256s", method, path);
    error_add_detail(err, "resource", "route");
    return r;
}
