/* An exported audit log, through the checks of `berth audit verify`. */
#include "cli/network/audit_log.h"
#include "lib/audit_chain.h"
#include "lib/cleanup.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>

#define UNRELATED_KEY "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"

static int record_check(void *check, const json_t *record, struct error *err)
{
    return audit_check_record(check, record, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(fclosep) FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    struct error err = { 0 };
    struct audit_check check = { .sandbox_id = "sbx" };
    json_auto_t *seal = NULL;
    if (file && audit_export_read(file, (struct audit_visitor){ record_check, &check }, &seal, &err) == 0)
        assert(audit_check_seal(&check, seal, UNRELATED_KEY, &err) < 0);
    return 0;
}
