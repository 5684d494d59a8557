#include "services/credbroker/master_key.h"

#include "lib/cleanup.h"
#include "lib/text.h"

#include <limits.h>

#define CHECK_KEY "master_check"

int master_keys_ensure(const char *directory, struct master_keys *out, struct error *err)
{
    char path[PATH_MAX];
    int r = text_format(path, sizeof(path), "%s/master.key", directory);
    if (r < 0)
        return error_errno(err, r, "cannot make %s", path);
    r = master_keys_offer(path, err);
    return r < 0 ? r : master_keys_read(path, out, err);
}

const struct seal_key *master_for(const struct master_keys *masters, const char *context, struct span sealed)
{
    for (const struct seal_key *key = masters->keys; key < master_keys_last(masters); key++)
        if (seal_opens(key, context, sealed))
            return key;
    return master_keys_last(masters);
}

bool master_is_older(const struct master_keys *masters, const char *context, struct span sealed)
{
    return master_for(masters, context, sealed) != master_keys_last(masters);
}

/* NULL if the record names none of the keys. */
static const struct seal_key *named_by(const struct entry *check, const struct master_keys *masters)
{
    if (check->record->body_case != BUS__RECORD__BODY_MASTER_CHECK)
        return NULL;
    struct span sealed = span_of_field(check->record->master_check);
    const struct seal_key *key = master_for(masters, CHECK_KEY, sealed);
    return seal_opens(key, CHECK_KEY, sealed) ? key : NULL;
}

static int refuse_stranger(struct error *err)
{
    return error_set(err, -EKEYREJECTED,
                     "the master key is not the one that secrets are sealed under: give every broker the same "
                     "broker.master_key_file, or set broker.replace_master_key if that key is lost");
}

struct choice {
    const struct master_keys *masters;
    bool replaces, advances;
};

static int check_write(const struct entry *entry, void *context, struct error *err)
{
    const struct choice *choice = context;
    const struct seal_key *named = named_by(entry, choice->masters);
    if (named && (!choice->advances || named == master_keys_last(choice->masters)))
        return 0;
    if (!named && entry->record->body_case == BUS__RECORD__BODY_MASTER_CHECK && !choice->replaces)
        return refuse_stranger(err);
    CLEANUP(buffer_clear) struct buffer sealed = { 0 };
    int r = seal(master_keys_last(choice->masters), CHECK_KEY, SEAL_NOTHING, &sealed, err);
    Bus__Record next = BUS__RECORD__INIT;
    next.body_case = BUS__RECORD__BODY_MASTER_CHECK;
    next.master_check = field_of_buffer(&sealed);
    return r < 0 ? r : entry_write(entry, "", &next, err);
}

int master_check(struct store *store, const struct master_keys *masters, bool replaces, struct error *err)
{
    return store_change(store, (struct record_key){ CHECK_KEY }, "", check_write, &(struct choice){ masters, replaces },
                        err);
}

int master_advance(struct store *store, const struct master_keys *masters, struct error *err)
{
    struct choice choice = { masters, .advances = true };
    return store_change(store, (struct record_key){ CHECK_KEY }, "", check_write, &choice, err);
}

/* A broker that was not given the new key must not go on sealing under one that is about to be thrown away. */
int master_current(struct store *store, const struct master_keys *masters, struct seal_key *out, struct error *err)
{
    CLEANUP(entry_clear) struct entry check = { 0 };
    int r = store_read(store, (struct record_key){ CHECK_KEY }, &check, err);
    if (r < 0)
        return r;
    const struct seal_key *key = check.record->body_case == BUS__RECORD__BODY_MASTER_CHECK ? named_by(&check, masters)
                                                                                           : master_keys_last(masters);
    if (!key)
        return refuse_stranger(err);
    *out = *key;
    return 0;
}
