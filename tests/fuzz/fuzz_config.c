/* The INI reader, with the sections that between them have every type of key and every check. */
#include "lib/cleanup.h"
#include "services/gateway/settings.h"
#include "services/vmm-worker/settings.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct worker_settings worker;
    struct gateway_settings gateway;
    struct config_section sections[] = { worker_settings_section(&worker), gateway_settings_section(&gateway) };
    CLEANUP(config_freep) struct config *config = NULL;
    struct error err = { 0 };
    if (config_parse("f.ini", (const char *)data, size, sections, ARRAY_SIZE(sections), &config, &err) < 0)
        assert(strncmp(err.message, "f.ini:", strlen("f.ini:")) == 0);
    else
        assert(worker.idle_timeout_ms > 0 && !strpbrk(worker.pool_dir, "\r\n"));
    return 0;
}
