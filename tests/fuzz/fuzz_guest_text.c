/* The daemon's readers of text: paths, /etc/hosts, a bundle of certificates, and the kernel's counters and sockets. */
#include "guest/files/path.h"
#include "guest/system/connections.h"
#include "guest/system/counters.h"
#include "guest/system/etc.h"
#include "guest/system/trust.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static void check_path(const char *text)
{
    struct error err = { 0 };
    char path[PATH_MAX];
    char again[PATH_MAX];
    if (path_from_home(text, "/home/user", path, &err) < 0)
        return;
    assert(path[0] == '/' && !strstr(path, "//") && !strstr(path, "/./"));
    int r = path_from_home(path, "/other", again, &err);
    assert(r == 0 && strcmp(path, again) == 0);
}

/* However often a sandbox is renamed, its hosts file does not grow. */
static void check_hosts(const char *text)
{
    CLEANUP(freep) char *direct = hosts_with_name(text, "b");
    CLEANUP(freep) char *first = hosts_with_name(text, "a");
    CLEANUP(freep) char *second = first ? hosts_with_name(first, "b") : NULL;
    assert(!direct || !second || strcmp(direct, second) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *text = strndup(size > 0 ? (const char *)data : "", size);
    if (!text)
        return 0;
    check_path(text);
    check_hosts(text);
    CLEANUP(freep) char *bundle = bundle_with_certificate(text, "old\n", "new\n");
    assert(!bundle || strstr(bundle, "new\n"));
    (void)counter_in_lines(text, "max");
    (void)counter_in_columns(text, "Tcp:", "CurrEstab");
    (void)connection_parse(text, &(struct connection){ 0 });
    return 0;
}
