/* What an operator carries between machines: an invitation, a backup, and the file of master keys. */
#include "cli/pool/backup_file.h"
#include "cli/pool/invitation.h"
#include "lib/cleanup.h"
#include "lib/id.h"
#include "lib/master_keys.h"
#include "tests/fuzz/fuzzer.h"

#include <assert.h>
#include <string.h>

static int record_check(void *context, enum bucket_name bucket, const char *key, ProtobufCBinaryData value,
                        struct error *err)
{
    (void)context, (void)value, (void)err;
    assert(bucket < BUCKET_COUNT && *key);
    return 0;
}

/* Each name becomes a path under /etc/berth. */
static void invitation_check(const struct invitation *invitation)
{
    assert(name_is_valid(invitation->machine) && invitation->roles);
    const char *name;
    json_t *text;
    json_object_foreach (invitation->files, name, text)
        assert(!strchr(name, '/') && *name != '.' && json_is_string(text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };
    CLEANUP(invitation_clear) struct invitation invitation = { 0 };
    if (invitation_parse((const char *)data, size, &invitation, &err) == 0)
        invitation_check(&invitation);

    CLEANUP(fclosep) FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    if (file)
        (void)backup_read(file, record_check, NULL, &err);

    CLEANUP(freep) char *text = strndup((const char *)data, size);
    struct master_keys keys;
    if (text && master_keys_parse(text, &keys) == 0)
        assert(keys.count >= 1 && keys.count <= MASTER_KEYS_MAX);
    return 0;
}
