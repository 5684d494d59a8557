#include "services/credbroker/master_key.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/random.h"
#include "lib/text.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <string.h>

#define KEY_FILE_MAX_BYTES 1024

int master_key_read(const char *path, struct seal_key *out, struct error *err)
{
    CLEANUP(freep) char *text = NULL;
    size_t size = 0;
    int r = fs_read(path, KEY_FILE_MAX_BYTES, &text, &size);
    if (r < 0)
        return error_errno(err, r, "cannot read the master key in %s", path);
    text[strcspn(text, " \r\n")] = '\0';
    size_t key_size = 0;
    bool is_key =
        OPENSSL_hexstr2buf_ex(out->bytes, sizeof(out->bytes), &key_size, text, '\0') && key_size == sizeof(out->bytes);
    explicit_bzero(text, size);
    return is_key ? 0 : error_set(err, -EINVAL, "%s must hold 64 hex digits, as `openssl rand -hex 32` prints", path);
}

int master_key_ensure(const char *directory, struct seal_key *out, struct error *err)
{
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), "%s/master.key", directory);
    if (r == 0 && access(path, F_OK) < 0 && errno == ENOENT) {
        char hex[2 * sizeof(out->bytes) + 1];
        random_fill(out->bytes, sizeof(out->bytes));
        text_hex(out->bytes, sizeof(out->bytes), hex);
        r = fs_replace(path, hex, strlen(hex), 0600);
        explicit_bzero(hex, sizeof(hex));
    }
    return r < 0 ? error_errno(err, r, "cannot make %s", path) : master_key_read(path, out, err);
}
