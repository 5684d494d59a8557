/* The list of changes that a helper VM sends. */
#include "services/api/native/deltas/change.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (struct reader list = reader_of(data, size);;) {
        struct error err = { 0 };
        json_auto_t *change = NULL;
        size_t left = list.left;
        int r = change_read(&list, &change, &err);
        assert((r == -EAGAIN) == (list.left == left));
        if (r < 0)
            return 0;
        const json_t *member = json_object_get(change, "path");
        const char *path = json_string_value(member);
        assert(path[0] == '/' && !strstr(path, "/../") && strlen(path) == json_string_length(member));
    }
}
