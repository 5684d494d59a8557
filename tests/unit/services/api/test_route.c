#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/native/failure.h"
#include "services/api/native/openapi.h"
#include "tests/unit/unit.h"

#include <ctype.h>

static void assert_param(const struct route_match *match, size_t index, const char *name, const char *value)
{
    assert_true(index < match->param_count);
    assert_int_equal(match->params[index].name_size, strlen(name));
    assert_memory_equal(match->params[index].name, name, strlen(name));
    assert_int_equal(match->params[index].value_size, strlen(value));
    assert_memory_equal(match->params[index].value, value, strlen(value));
}

static void parameters_end_at_a_slash_or_an_action(void **state)
{
    (void)state;
    struct route_match match;
    struct error err = { 0 };
    assert_int_equal(route_find("POST", "/v1/sandboxes/a%2Fb/processes/c:signal", &match, &err), 0);
    assert_string_equal(match.route->path, "/v1/sandboxes/{sandbox_id}/processes/{process_id}:signal");
    assert_param(&match, 0, "sandbox_id", "a%2Fb");
    assert_param(&match, 1, "process_id", "c");
}

static void api_v1_stands_for_v1(void **state)
{
    (void)state;
    struct route_match match;
    struct error err = { 0 };
    assert_int_equal(route_find("GET", "/api/v1/sandboxes/x", &match, &err), 0);
    assert_string_equal(match.route->path, "/v1/sandboxes/{sandbox_id}");
    assert_param(&match, 0, "sandbox_id", "x");
}

static void a_miss_says_what_was_wrong(void **state)
{
    (void)state;
    static const struct {
        const char *method, *path;
        unsigned status;
        const char *allowed;
    } misses[] = {
        { "GET", "", 404, "" },
        { "GET", "/", 404, "" },
        { "GET", "/api/health", 404, "" },
        { "GET", "/api/api/v1/sandboxes", 404, "" },
        { "GET", "/v1/sandboxes/", 404, "" },
        { "GET", "/v1/sandboxes/x/", 404, "" },
        { "POST", "/v1/sandboxes/:pause", 404, "" },
        { "POST", "/v1/sandboxes/x:pause/more", 404, "" },
        { "POST", "/v1/sandboxes/x:dance", 400, "" },
        { "POST", "/v1/sandboxes/x:pauses", 400, "" },
        { "POST", "/v1/sandboxes/x:", 400, "" },
        { "POST", "/v1/sandboxes/x/processes/y:stop", 400, "" },
        { "PUT", "/v1/sandboxes", 405, "POST, GET" },
        { "GET", "/v1/sandboxes/x:pause", 405, "POST" },
        { "get", "/health", 405, "GET" },
    };
    for (size_t i = 0; i < ARRAY_SIZE(misses); i++) {
        struct route_match match;
        struct error err = { 0 };
        assert_true(route_find(misses[i].method, misses[i].path, &match, &err) < 0);
        if (failure_status(&err) != misses[i].status)
            fail_msg("%s %s gave %u", misses[i].method, misses[i].path, failure_status(&err));
        assert_string_equal(match.allowed, misses[i].allowed);
    }
}

static void no_route_hides_another(void **state)
{
    (void)state;
    for (size_t i = 0; i < native_route_count; i++) {
        struct route_match match;
        struct error err = { 0 };
        assert_int_equal(route_find(native_routes[i].method, native_routes[i].path, &match, &err), 0);
        assert_ptr_equal(match.route, &native_routes[i]);
    }
}

/* Keyed by "METHOD PATH" as the route table would write them, less the dots of a last parameter. */
static json_t *described_operations(const json_t *description)
{
    json_t *operations = json_object();
    const char *path, *method;
    json_t *item, *operation;
    json_object_foreach (json_object_get(description, "paths"), path, item) {
        const json_t *servers = json_object_get(json_object_get(item, "servers") ? item : description, "servers");
        const char *base = json_string_value(json_object_get(json_array_get(servers, 0), "url"));
        json_object_foreach (item, method, operation) {
            if (!json_object_get(operation, "responses"))
                continue;
            char key[256];
            assert_int_equal(text_format(key, sizeof(key), "%s %s%s", method, strcmp(base, "/") ? base : "", path), 0);
            for (char *letter = key; *letter != ' '; letter++)
                *letter = (char)toupper((unsigned char)*letter);
            json_object_set(operations, key, operation);
        }
    }
    return operations;
}

static bool describes(const char *key, const struct route *route)
{
    const char *dots = strstr(route->path, "...}");
    char path[256];
    text_format(path, sizeof(path), " %.*s%s", (int)(dots ? dots - route->path : (ptrdiff_t)strlen(route->path)),
                route->path, dots ? "}" : "");
    const char *rest = strcmp(route->method, "*") == 0 ? strchr(key, ' ') : text_after(key, route->method);
    return rest && strcmp(rest, path) == 0;
}

static bool mentions(const json_t *value, const char *text)
{
    CLEANUP(freep) char *dumped = json_dumps(value, JSON_COMPACT);
    return dumped && strstr(dumped, text);
}

static void assert_agreement(const char *key, const json_t *operation, const struct route *route)
{
    const json_t *security = json_object_get(operation, "security");
    if ((route->auth == AUTH_NONE) != (security && json_array_size(security) == 0) && route->auth != AUTH_SESSION &&
        strcmp(route->method, "*") != 0)
        fail_msg("%s: the description and the table differ on whether it needs a key", key);
    if (route->replay != REPLAY_NONE && !mentions(json_object_get(operation, "parameters"), "Idempotency"))
        fail_msg("%s takes an Idempotency-Key, which is not described", key);
    if (route->json_max_bytes > 0 && !json_object_get(operation, "requestBody"))
        fail_msg("%s takes a body, which is not described", key);
}

static void the_table_and_the_description_have_the_same_routes(void **state)
{
    (void)state;
    CLEANUP(json_decrefp) json_t *description = json_loads(openapi_full_json, 0, NULL);
    CLEANUP(json_decrefp) json_t *unserved = described_operations(description);
    for (size_t i = 0; i < native_route_count; i++) {
        size_t count_before = json_object_size(unserved);
        const char *key;
        json_t *operation;
        void *next;
        json_object_foreach_safe (unserved, next, key, operation) {
            if (describes(key, &native_routes[i])) {
                assert_agreement(key, operation, &native_routes[i]);
                json_object_del(unserved, key);
            }
        }
        if (json_object_size(unserved) == count_before)
            fail_msg("%s %s is not described", native_routes[i].method, native_routes[i].path);
    }
    if (json_object_size(unserved) > 0)
        fail_msg("%s is described but not served", json_object_iter_key(json_object_iter(unserved)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_end_at_a_slash_or_an_action),
        cmocka_unit_test(api_v1_stands_for_v1),
        cmocka_unit_test(a_miss_says_what_was_wrong),
        cmocka_unit_test(no_route_hides_another),
        cmocka_unit_test(the_table_and_the_description_have_the_same_routes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
