/* A pool's directory, on the operator's machine: the keys that sign who may use its bus, and who has been let in.
 * docs/operations.md lists its files. */
#pragma once

#include "cli/host/site.h"
#include "cli/pool/nkey.h"

#define POOL_DEFAULT_DIR "/etc/berth/pool"
#define POOL_SYSTEM_USER "system"

/* Declare as `CLEANUP(authority_clear) struct authority pool = AUTHORITY_INIT;`. Nobody else has it while it is open.
 */
struct authority {
    char dir[SITE_DIR_SIZE];
    int lock_fd;
    json_t *record;
    json_t *servers;                     /* Of {host, port}. These two are the record's. */
    json_t *users;                       /* Of {machine, role, key, invitation, invited_at, revoked}. */
    struct nkey signer, account, system; /* NATS calls the first its operator. */
};

#define AUTHORITY_INIT                                                                                                 \
    {                                                                                                                  \
        .lock_fd = -1                                                                                                  \
    }

/* Makes the directory, and keys that are stored by authority_save(). It takes the reference to `servers`. */
int authority_create(const char *dir, json_t *servers, struct authority *pool, struct error *err);
int authority_open(const char *dir, struct authority *pool, struct error *err);
int authority_save(const struct authority *pool, struct error *err);
void authority_clear(struct authority *pool);

struct path authority_path(const struct authority *pool, const char *name);

/* A file's text, as a string, less any byte order mark. The second takes the reference; NULL is a want of memory. */
int authority_read(const struct authority *pool, const char *name, json_t **out, struct error *err);
int authority_write(const struct authority *pool, const char *name, json_t *text, struct error *err);

/* The value of bus.url. These give a string, or NULL without memory. */
json_t *authority_urls(const struct authority *pool);

/* A new user's credentials file. Unless `machine` is NULL the user is listed, so that it can be revoked. */
json_t *authority_admit(struct authority *pool, const char *role, const char *machine, const char *invitation);

/* What tells a server of the pool's account, with its revocations, or of the system's. */
json_t *authority_account_token(const struct authority *pool, const struct nkey *account);

/* Gives the running servers the account as it now is. They then drop every revoked user. */
int authority_announce(const struct authority *pool, struct error *err);

/* Only notes the machine among the users. A node of the bus has an empty key. False without memory. */
bool authority_enrol(struct authority *pool, const char *role, const char *machine, const char *invitation,
                     const char *key);
