/* Which of the operator's keys is the master key: the one that the record master_check is sealed under, so all brokers
 * change over at the same instant. */
#pragma once

#include "lib/master_keys.h"
#include "services/credbroker/store.h"

/* Reads master.key in the directory, and makes it the first time. */
int master_keys_ensure(const char *directory, struct master_keys *out, struct error *err);

/* Refuses keys that lack the other brokers' master key, unless the last of them is to replace it. */
int master_check(struct store *store, const struct master_keys *masters, bool replaces, struct error *err);

/* Makes the last of the keys the master key. */
int master_advance(struct store *store, const struct master_keys *masters, struct error *err);

int master_current(struct store *store, const struct master_keys *masters, struct seal_key *out, struct error *err);

/* The key that opens the value, or else the last. */
const struct seal_key *master_for(const struct master_keys *masters, const char *context, struct span sealed);

/* Whether the value is sealed under a key other than the last. */
bool master_is_older(const struct master_keys *masters, const char *context, struct span sealed);
