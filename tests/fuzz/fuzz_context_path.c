/* A path on the first line, and after it a .dockerignore, which also serves as the target of a link. */
#include "cli/template/ignore.h"
#include "cli/template/name.h"
#include "lib/cleanup.h"
#include "lib/context_path.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *text = strndup((const char *)data, size < 512 ? size : 512);
    char *rest = text;
    const char *given = strsep(&rest, "\n");
    struct error err = { 0 };
    struct template_name name;
    if (template_name_parse(given, &name, &err) == 0)
        assert(!strpbrk(name.name, "/?#%") && *name.name != '.' && !strpbrk(name.tag, "/?#%") && *name.tag != '.');

    char path[PATH_MAX], again[PATH_MAX];
    if (!rest || context_path_clean(given, path) < 0)
        return 0;
    assert(*path != '/' && strncmp(path, "../", 3) != 0 && !strstr(path, "/../") && !strstr(path, "//"));
    assert(context_path_clean(path, again) == 0 && strcmp(path, again) == 0);
    assert(!context_link_escapes(path, rest) || strstr(rest, ".."));

    CLEANUP(ignore_clear) struct ignore ignore = { 0 };
    assert(ignore_parse((struct span){ (const uint8_t *)rest, strlen(rest) }, &ignore, &err) == 0);
    assert(!ignore_excludes(&ignore, path) || ignore.count > 0);
    return 0;
}
