#include "lib/master_keys.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/random.h"
#include "lib/text.h"

#include <openssl/crypto.h>
#include <string.h>

#define KEY_FILE_MAX_BYTES 1024
#define SPACES " \t\r\n"

int master_keys_parse(const char *text, struct master_keys *out)
{
    if (text_after(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    for (out->count = 0; *(text += strspn(text, SPACES)); out->count++) {
        char hex[2 * SEAL_KEY_BYTES + 1];
        if (out->count == MASTER_KEYS_MAX || strcspn(text, SPACES) != sizeof(hex) - 1)
            return -EINVAL;
        text_copy(hex, sizeof(hex), text);
        bool is_key = OPENSSL_hexstr2buf_ex(out->keys[out->count].bytes, SEAL_KEY_BYTES, NULL, hex, '\0');
        explicit_bzero(hex, sizeof(hex));
        if (!is_key)
            return -EINVAL;
        text += sizeof(hex) - 1;
    }
    return out->count > 0 ? 0 : -EINVAL;
}

int master_keys_read(const char *path, struct master_keys *out, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(path, KEY_FILE_MAX_BYTES, &text, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read the master key in %s", path);
    r = master_keys_parse(text, out);
    explicit_bzero(text, size);
    if (r < 0)
        return error_set(err, r, "%s must hold 64 hex digits, as `openssl rand -hex 32` prints, or up to %d such lines",
                         path, MASTER_KEYS_MAX);
    return 0;
}

void master_keys_clear(struct master_keys *masters)
{
    explicit_bzero(masters, sizeof(*masters));
}

int master_keys_offer(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return 0;
    CLEANUP(seal_key_clear) struct seal_key key = { 0 };
    char line[2 * SEAL_KEY_BYTES + 1];
    random_fill(key.bytes, sizeof(key.bytes));
    text_hex(key.bytes, sizeof(key.bytes), line);
    line[sizeof(line) - 1] = '\n';
    int r = fs_replace(path, line, sizeof(line), 0600);
    explicit_bzero(line, sizeof(line));
    return r < 0 ? error_errno(err, r, "cannot make %s", path) : 0;
}

const struct seal_key *master_keys_last(const struct master_keys *masters)
{
    return &masters->keys[masters->count - 1];
}

struct digest master_keys_digest(const struct master_keys *masters)
{
    char digits[2 * SEAL_KEY_BYTES + 1];
    text_hex(master_keys_last(masters)->bytes, SEAL_KEY_BYTES, digits);
    struct digest digest = digest_of(digits, strlen(digits));
    explicit_bzero(digits, sizeof(digits));
    return digest;
}
