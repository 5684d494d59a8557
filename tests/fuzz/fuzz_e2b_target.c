/* What E2B's dialect parses of a request's head: its host, its path, and the values of its query and headers. */
#include "lib/cleanup.h"
#include "services/api/e2b/control/snapshots.h"
#include "services/api/e2b/envd/admission.h"
#include "services/api/e2b/envd/watcher.h"
#include "services/api/e2b/query.h"
#include "services/api/e2b/route.h"
#include "services/api/http/form.h"
#include "services/api/http/time_text.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void check_address(const char *text)
{
    struct e2b_address address;
    struct sandbox_id typed;
    if (e2b_address_of_host(text, &address) < 0)
        return;
    assert(address.port >= 1 && address.port <= UINT16_MAX && sandbox_id_parse(address.sandbox.text, &typed) == 0);
    assert(strcasestr(text, e2b_id_of(typed.text).text));
}

static void check_route(const char *text, struct arena *arena)
{
    struct error err = { 0 };
    const struct e2b_route *route = NULL;
    const char *params[E2B_PARAMS_MAX] = { 0 };
    if (e2b_route_find(e2b_control_routes, "POST", text, arena, &route, params, &err) < 0)
        return;
    assert(e2b_route_has_path(e2b_control_routes, text));
    assert((params[0] != NULL) == (strchr(route->path, '*') != NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *text = strndup((const char *)data, size);
    CLEANUP(arena_clear) struct arena arena = { 0 };
    struct error err = { 0 };
    check_address(text);
    check_route(text, &arena);

    Bus__Pair pairs[E2B_FILTERS_MAX];
    size_t count = 0;
    if (e2b_filters_parse(text, &arena, pairs, &count, &err) == 0)
        for (size_t i = 0; i < count; i++)
            assert(strlen(pairs[i].key) + strlen(pairs[i].value) < size);

    struct e2b_name name;
    assert(e2b_name_parse(text, "name", &name, &err) < 0 || strncmp(text, name.text, strlen(name.text)) == 0);

    struct sandbox_id id;
    assert(e2b_sandbox_id_parse(text, &id) < 0 || name_is_valid(id.text));

    int64_t time_ms = 0;
    assert(time_text_parse(text, &time_ms) < 0 || strchr(text, 'T'));

    const char *user = NULL;
    assert(envd_user_parse(text, &arena, &user, &err) < 0 || !strchr(user, ':'));

    struct envd_watcher watcher;
    assert(envd_watcher_parse(text, &watcher) < 0 || strcmp(envd_watcher_format(&watcher).text, text) == 0);

    form_unescape_name(text);
    assert(strlen(text) <= size);
    return 0;
}
