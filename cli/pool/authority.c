#include "cli/pool/authority.h"

#include "cli/client/field.h"
#include "cli/host/record.h"
#include "cli/pool/permissions.h"
#include "lib/buffer.h"
#include "lib/bus.h"
#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/text.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <sys/file.h>
#include <time.h>

#define RECORD "pool.json"
#define FILE_MAX_BYTES ((size_t)256 * 1024)
#define ANNOUNCE_MS 10000

struct path authority_path(const struct authority *pool, const char *name)
{
    struct path path;
    text_format(path.text, sizeof path.text, "%s/%s", pool->dir, name);
    return path;
}

static int lock(const char *dir, struct authority *pool, struct error *err)
{
    CLEANUP(freep) char *whole = realpath(dir, NULL);
    if (!whole || (pool->lock_fd = open(whole, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        flock(pool->lock_fd, LOCK_EX) < 0)
        return error_errno(err, -errno, "cannot open the pool's directory %s (see `berth pool init`)", dir);
    if (strpbrk(whole, "\"\r\n") || text_copy(pool->dir, sizeof pool->dir, whole) < 0)
        return error_refuse(err, ERROR_INVALID, "the path %s is too long, or holds a quote or a line's end", dir);
    return 0;
}

static json_t *seed_to_json(const struct nkey *key)
{
    char hex[2 * NKEY_SEED_BYTES + 1];
    text_hex(key->seed, sizeof key->seed, hex);
    return json_string(hex);
}

static bool seed_read(const json_t *record, const char *name, enum nkey_kind kind, struct nkey *out)
{
    size_t size = 0;
    out->kind = kind;
    return OPENSSL_hexstr2buf_ex(out->seed, sizeof out->seed, &size, field_text(record, name), '\0') &&
           size == sizeof out->seed;
}

static bool record_take_in(struct authority *pool)
{
    pool->servers = json_object_get(pool->record, "servers");
    pool->users = json_object_get(pool->record, "users");
    return json_array_size(pool->servers) > 0 && json_is_array(pool->users) &&
           seed_read(pool->record, "operator", NKEY_OPERATOR, &pool->signer) &&
           seed_read(pool->record, "account", NKEY_ACCOUNT, &pool->account) &&
           seed_read(pool->record, "system", NKEY_ACCOUNT, &pool->system);
}

int authority_create(const char *dir, json_t *servers, struct authority *pool, struct error *err)
{
    struct nkey signer = nkey_new(NKEY_OPERATOR), account = nkey_new(NKEY_ACCOUNT), system = nkey_new(NKEY_ACCOUNT);
    /* It is kept, since a server refuses to reload a configuration in which it differs. */
    json_t *token =
        nkey_vouch(&signer, &signer, "berth", json_pack("{ss}", "system_account", nkey_public(&system).text));
    pool->record =
        json_pack("{so s[] so so so so}", "servers", servers, "users", "operator", seed_to_json(&signer), "account",
                  seed_to_json(&account), "system", seed_to_json(&system), "operator_token", token);
    if (!record_take_in(pool))
        return error_no_memory(err);
    int r = fs_make_directories(dir, 0755);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", dir);
    r = lock(dir, pool, err);
    if (r == 0 && access(authority_path(pool, RECORD).text, F_OK) == 0)
        return error_refuse(err, ERROR_CONFLICT, "%s already holds a pool, whose keys a new one would destroy", dir);
    return r;
}

int authority_open(const char *dir, struct authority *pool, struct error *err)
{
    int r = lock(dir, pool, err);
    if (r < 0)
        return r;
    struct path path = authority_path(pool, RECORD);
    r = record_load(path.text, &pool->record);
    if (r == -EBADMSG || (r == 0 && !record_take_in(pool)))
        return error_set(err, -EBADMSG, "%s is damaged, or from a newer release", path.text);
    return r < 0 ? error_errno(err, r, "cannot read %s (see `berth pool init`)", path.text) : 0;
}

int authority_save(const struct authority *pool, struct error *err)
{
    struct path path = authority_path(pool, RECORD);
    int r = record_save(path.text, pool->record, 0600);
    return r < 0 ? error_errno(err, r, "cannot write %s", path.text) : 0;
}

void authority_clear(struct authority *pool)
{
    json_decref(pool->record);
    closep(&pool->lock_fd);
    explicit_bzero(pool, sizeof *pool);
}

int authority_read(const struct authority *pool, const char *name, json_t **out, struct error *err)
{
    struct path path = authority_path(pool, name);
    CLEANUP(freep) char *text = NULL;
    int r = fs_read(path.text, FILE_MAX_BYTES, &text, NULL);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", path.text);
    const char *unmarked = text_after(text, BYTE_ORDER_MARK);
    *out = json_string(unmarked ? unmarked : text);
    return *out ? 0 : error_refuse(err, ERROR_INVALID, "%s must be saved as UTF-8", path.text);
}

int authority_write(const struct authority *pool, const char *name, json_t *text, struct error *err)
{
    json_auto_t *owned = text;
    struct path path = authority_path(pool, name);
    int r = owned ? fs_replace(path.text, json_string_value(owned), json_string_length(owned), 0600) : -ENOMEM;
    return r < 0 ? error_errno(err, r, "cannot write %s", path.text) : 0;
}

json_t *authority_urls(const struct authority *pool)
{
    CLEANUP(buffer_clear) struct buffer urls = { 0 };
    for (size_t i = 0; i < json_array_size(pool->servers); i++) {
        const json_t *server = json_array_get(pool->servers, i);
        if (buffer_printf(&urls, "%snats://%s:%u", i > 0 ? ", " : "", field_text(server, "host"),
                          (unsigned)field_number(server, "port")) < 0)
            return NULL;
    }
    return json_stringn((const char *)urls.data, urls.size);
}

bool authority_enrol(struct authority *pool, const char *role, const char *machine, const char *invitation,
                     const char *key)
{
    char now[32];
    (void)strftime(now, sizeof now, "%FT%TZ", gmtime(&(time_t){ time(NULL) }));
    return json_array_append_new(pool->users,
                                 json_pack("{ss ss ss ss ss sb}", "machine", machine, "role", role, "key", key,
                                           "invitation", invitation, "invited_at", now, "revoked", false)) == 0;
}

json_t *authority_admit(struct authority *pool, const char *role, const char *machine, const char *invitation)
{
    struct nkey user = nkey_new(NKEY_USER);
    char name[2 * NAME_SIZE];
    text_format(name, sizeof name, "%s%s%s", role, machine ? "@" : "", machine ? machine : "");
    const struct nkey *account = strcmp(role, POOL_SYSTEM_USER) == 0 ? &pool->system : &pool->account;
    json_auto_t *token = nkey_vouch(account, &user, name, permissions_of(role, machine));
    if (!token || (machine && !authority_enrol(pool, role, machine, invitation, nkey_public(&user).text)))
        return NULL;
    return json_sprintf("-----BEGIN NATS USER JWT-----\n%s\n------END NATS USER JWT------\n\n"
                        "-----BEGIN USER NKEY SEED-----\n%s\n------END USER NKEY SEED------\n",
                        json_string_value(token), nkey_seed(&user).text);
}

json_t *authority_account_token(const struct authority *pool, const struct nkey *account)
{
    bool is_system = account == &pool->system;
    json_auto_t *limits = json_pack("{si si si si}", "subs", -1, "data", -1, "payload", -1, "conn", -1);
    json_auto_t *revocations = json_object();
    if (!is_system && json_object_update_new(limits, json_pack("{si si si si}", "mem_storage", -1, "disk_storage", -1,
                                                               "streams", -1, "consumer", -1)) < 0)
        return NULL;
    /* A revocation covers what was issued up to its time, and a key is never issued twice. */
    for (size_t i = 0; !is_system && i < json_array_size(pool->users); i++) {
        const json_t *user = json_array_get(pool->users, i);
        if (field_flag(user, "revoked") &&
            json_object_set_new(revocations, field_text(user, "key"), json_integer(UINT32_MAX)) < 0)
            return NULL;
    }
    return nkey_vouch(&pool->signer, account, is_system ? "system" : "berth",
                      json_pack("{sO sO}", "limits", limits, "revocations", revocations));
}

int authority_announce(const struct authority *pool, struct error *err)
{
    json_auto_t *urls = authority_urls(pool);
    json_auto_t *token = authority_account_token(pool, &pool->account);
    if (!urls || !token)
        return error_no_memory(err);
    struct path roots = authority_path(pool, "ca.pem");
    struct bus_access access = { json_string_value(urls), "", roots.text, pool->dir };
    struct deadline deadline = deadline_in(ANNOUNCE_MS);
    CLEANUP(bus_freep) struct bus *bus = NULL;
    CLEANUP(freep) char *text = NULL;
    int r = bus_access_load(&access, POOL_SYSTEM_USER, NULL, err);
    if (r == 0)
        r = bus_connect(&access, deadline, &bus, err);
    free(access.roots);
    if (r < 0 ||
        (r = bus_ask_server(bus, "$SYS.REQ.CLAIMS.UPDATE", json_string_value(token), &text, deadline, err)) < 0)
        return r;
    json_auto_t *reply = json_loads(text, 0, NULL);
    if (field_number(json_object_get(reply, "data"), "code") != 200)
        return error_set(err, -EIO, "the bus refused the account: %s",
                         field_text(json_object_get(reply, "error"), "description"));
    return 0;
}
