#include "lib/id.h"

#include "lib/cleanup.h"
#include "lib/deadline.h"
#include "lib/random.h"
#include "lib/text.h"

#include <ctype.h>
#include <string.h>

static const char uuid_shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

void id_generate(const char *prefix, char out[ID_SIZE])
{
    uint8_t uuid[16];
    random_fill(uuid, sizeof(uuid));
    uint64_t now_ms = clock_unix_ms();
    for (int i = 0; i < 6; i++)
        uuid[i] = (uint8_t)(now_ms >> (40 - 8 * i));
    uuid[6] = 0x70 | (uuid[6] & 0x0f);
    uuid[8] = 0x80 | (uuid[8] & 0x3f);

    char hex[2 * sizeof(uuid) + 1];
    text_hex(uuid, sizeof(uuid), hex);
    text_format(out, ID_SIZE, "%s%.8s-%.4s-%.4s-%.4s-%.12s", prefix, hex, hex + 8, hex + 12, hex + 16, hex + 20);
}

static int id_parse(const char *prefix, const char *text, char out[ID_SIZE])
{
    const char *uuid = text ? text_after(text, prefix) : NULL;
    if (!uuid || strlen(uuid) != strlen(uuid_shape))
        return -EINVAL;

    char lower[sizeof(uuid_shape)] = { 0 };
    for (size_t i = 0; uuid_shape[i]; i++) {
        unsigned char c = (unsigned char)uuid[i];
        if (uuid_shape[i] == '-' ? c != '-' : !isxdigit(c))
            return -EINVAL;
        lower[i] = (char)tolower(c);
    }
    /* Zero the tail too, so that equal IDs are equal bytes. */
    memset(out, 0, ID_SIZE);
    return text_format(out, ID_SIZE, "%s%s", prefix, lower);
}

struct sandbox_id sandbox_id_new(void)
{
    struct sandbox_id id = { 0 };
    id_generate("sbx_", id.text);
    return id;
}

struct operation_id operation_id_new(void)
{
    struct operation_id id = { 0 };
    id_generate("op_", id.text);
    return id;
}

struct snapshot_id snapshot_id_new(void)
{
    struct snapshot_id id = { 0 };
    id_generate("snap_", id.text);
    return id;
}

struct tenant_id tenant_id_new(void)
{
    struct tenant_id id = { 0 };
    id_generate("ten_", id.text);
    return id;
}

struct session_id session_id_new(const char *prefix)
{
    struct session_id id = { 0 };
    id_generate(prefix, id.text);
    return id;
}

int sandbox_id_parse(const char *text, struct sandbox_id *out)
{
    return id_parse("sbx_", text, out->text);
}

int operation_id_parse(const char *text, struct operation_id *out)
{
    return id_parse("op_", text, out->text);
}

int snapshot_id_parse(const char *text, struct snapshot_id *out)
{
    return id_parse("snap_", text, out->text);
}

int tenant_id_parse(const char *text, struct tenant_id *out)
{
    return id_parse("ten_", text, out->text);
}

int session_id_parse(const char *text, struct session_id *out)
{
    /* Berth makes no proto_ sessions, but SPACE's clients expect "not found" for one, not "malformed". */
    static const char *const prefixes[] = { "proc_", "term_", "watch_", "port_", "proto_" };
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (id_parse(prefixes[i], text, out->text) == 0)
            return 0;
    return -EINVAL;
}

bool name_is_valid(const char *name)
{
    size_t size = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-");
    return size > 0 && size < NAME_SIZE && name[size] == '\0';
}
