/* What the API parses of a request's target, a path and a cursor, and the address that it listens on. */
#include "lib/cleanup.h"
#include "lib/listener.h"
#include "services/api/native/page.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *text = strndup((const char *)data, size);
    struct error err = { 0 };
    struct route_match match;
    if (route_find("POST", text, &match, &err) == 0)
        for (size_t i = 0; i < match.param_count; i++)
            assert(match.params[i].value >= text && match.params[i].value_size <= strlen(match.params[i].value));

    struct page_position position;
    if (page_cursor_parse("sandboxes", text, &position) == 0)
        assert(strnlen(position.id, sizeof(position.id)) < sizeof(position.id));

    assert(listener_check(text, &err) < 0 || strchr(text, ':'));
    return 0;
}
