#include "services/vmm-worker/audit/key.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/random.h"
#include "lib/text.h"

#include <limits.h>
#include <string.h>

#define KEY_FILE "audit.key"
#define SEED_BYTES 32

void audit_key_freep(EVP_PKEY **key)
{
    EVP_PKEY_free(TAKE(*key));
}

static int load_seed(const char *path, uint8_t seed[SEED_BYTES])
{
    CLEANUP(freep) char *stored = NULL;
    size_t size = 0;
    int r = fs_read(path, SEED_BYTES, &stored, &size);
    if (r == -ENOENT) {
        random_fill(seed, SEED_BYTES);
        return fs_replace(path, seed, SEED_BYTES, 0600);
    }
    if (r < 0 || size != SEED_BYTES)
        return r < 0 ? r : -EBADMSG;
    memcpy(seed, stored, SEED_BYTES);
    explicit_bzero(stored, SEED_BYTES);
    return 0;
}

int audit_key_open(const char *directory, EVP_PKEY **out, struct error *err)
{
    char path[PATH_MAX];
    uint8_t seed[SEED_BYTES];
    text_format(path, sizeof(path), "%s/" KEY_FILE, directory);
    int r = load_seed(path, seed);
    if (r < 0)
        return error_errno(err, r, "cannot use %s", path);
    CLEANUP(audit_key_freep) EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed, sizeof(seed));
    explicit_bzero(seed, sizeof(seed));

    char line[AUDIT_PUBLIC_KEY_SIZE];
    if (!key || audit_public_key(key, line) < 0)
        return error_no_memory(err);
    line[sizeof(line) - 1] = '\n';
    text_format(path, sizeof(path), "%s/" AUDIT_PUBLIC_KEY_FILE, directory);
    r = fs_replace(path, line, sizeof(line), 0644);
    if (r < 0)
        return error_errno(err, r, "cannot write %s", path);
    *out = TAKE(key);
    return 0;
}
