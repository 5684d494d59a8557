#include "cli/host/access.h"

#include "cli/host/host.h"
#include "cli/host/record.h"
#include "cli/output/print.h"
#include "lib/api_key.h"
#include "lib/cleanup.h"
#include "lib/digest.h"
#include "lib/text.h"
#include "proto/broker.pb-c.h"

#include <string.h>
#include <sys/stat.h>

#define ACCESS_FILE "access.json"

static bool key_is_valid(const char *key)
{
    const char *digits = text_after(key, API_KEY_PREFIX);
    return digits && strlen(key) == ACCESS_KEY_SIZE - 1 && digits[strspn(digits, "0123456789abcdef")] == '\0';
}

static int access_load(const struct site *site, struct access *out, struct error *err)
{
    struct path path = site_path(site, ACCESS_FILE);
    json_auto_t *record = NULL;
    int r = record_load(path.text, &record);
    if (r < 0 && r != -EBADMSG)
        return error_errno(err, r, "cannot read %s", path.text);

    int port;
    const char *key;
    if (json_unpack(record, "{s:i, s:s}", "port", &port, "key", &key) < 0 || port < 0 || port > UINT16_MAX ||
        !key_is_valid(key))
        return error_set(err, -EBADMSG, "%s is damaged: remove it, and `berth up` makes a new key", path.text);
    out->port = (uint16_t)port;
    return text_copy(out->key, sizeof out->key, key);
}

struct access access_new(void)
{
    struct access access = { 0 };
    (void)text_copy(access.key, sizeof access.key, api_key_new().text);
    return access;
}

int access_load_or_new(const struct site *site, struct access *out, struct error *err)
{
    int r = access_load(site, out, err);
    if (r != -ENOENT)
        return r;

    *out = access_new();
    return 0;
}

int access_register(struct bus *bus, const struct access *access, const char *tenant, bool is_operator,
                    struct deadline deadline, struct error *err)
{
    struct digest digest = digest_of(access->key, strlen(access->key));
    Bus__KeyAddRequest request = BUS__KEY_ADD_REQUEST__INIT;
    request.tenant_name = tenant;
    request.is_operator = is_operator;
    request.key_hash = (ProtobufCBinaryData){ sizeof digest.bytes, digest.bytes };
    int r = bus_call(bus, SUBJECT_BROKER ".key_add", &request.base, &bus__api_key__descriptor, NULL, deadline, err);
    return r < 0 ? error_wrap(err, r, "cannot register the API key") : 0;
}

static uid_t owner_for(const char *path)
{
    const char *sudo_uid = getenv("SUDO_UID");
    uint64_t uid;
    if (sudo_uid && text_to_u64(sudo_uid, UINT32_MAX - 1, &uid) == 0 && uid != 0)
        return (uid_t)uid;
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_uid : 0;
}

int access_save(const struct site *site, const struct access *access, struct error *err)
{
    struct path path = site_path(site, ACCESS_FILE);
    uid_t owner = owner_for(path.text);
    json_auto_t *record = json_pack("{s:i, s:s}", "port", access->port, "key", access->key);
    int r = record_save(path.text, record, 0600);
    if (r == 0 && lchown(path.text, owner, (gid_t)-1) < 0)
        r = -errno;
    return r < 0 ? error_errno(err, r, "cannot write %s", path.text) : 0;
}

int host_find_access(const char *dir, struct host_access *out, struct error *err)
{
    struct site site;
    int r = site_find(dir, &site, err);
    if (r < 0)
        return r;
    if (!site.is_claimed)
        return site_refuse_down(&site, err);

    struct access access;
    r = access_load(&site, &access, err);
    if (r == -EACCES)
        return error_refuse(err, ERROR_FORBIDDEN,
                            "the key in %s is another user's: get it with `sudo berth env%s`, or set BERTH_URL and "
                            "BERTH_API_KEY",
                            site.dir, site_option(&site).text);
    if (r < 0)
        return r;
    (void)text_format(out->url, sizeof out->url, "http://127.0.0.1:%u", access.port);
    return text_copy(out->key, sizeof out->key, access.key);
}

int host_env(const char *dir, struct error *err)
{
    struct host_access access;
    int r = host_find_access(dir, &access, err);
    if (r < 0)
        return r;

    print_line("export BERTH_URL=%s", access.url);
    print_line("export BERTH_API_KEY=%s", access.key);
    print_line("export E2B_API_URL=%s", access.url);
    print_line("export E2B_SANDBOX_URL=%s", access.url);
    print_line("export E2B_DOMAIN=localhost%s", strrchr(access.url, ':'));
    print_line("export E2B_API_KEY=%s", access.key);
    return 0;
}
