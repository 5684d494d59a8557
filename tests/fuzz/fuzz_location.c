/* A guest's redirect stays under the prefix, or is an absolute URL that does not name the API's host. */
#include "lib/cleanup.h"
#include "lib/text.h"
#include "services/api/native/ports/location.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct location_base base = { "api.test", "/p/proxy", "/a/b", 8000 };

    CLEANUP(freep) char *location = strndup((const char *)data, size);
    CLEANUP(buffer_clear) struct buffer out = { 0 };
    if (location_rewrite(&base, location, &out) < 0)
        return 0;

    char *rewritten = (char *)out.data;
    rewritten[strcspn(rewritten, "?#")] = '\0';
    const char *inner = text_after(rewritten, base.prefix);
    if (inner) {
        assert((!*inner || *inner == '/') && !strstr(inner, "/../") && !strchr(inner, '\\'));
    } else {
        char *host = strstr(rewritten, "//");
        assert(host && (host == rewritten || host[-1] == ':'));
        host += 2;
        host[strcspn(host, "/:")] = '\0';
        assert(*host && !strchr(host, '@') && strcasecmp(host, base.api_host) != 0);
    }
    return 0;
}
