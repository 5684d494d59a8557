/* Other services read API keys and accounts from buckets of their own, which hold no secrets. */
#pragma once

#include "services/credbroker/store.h"

/* Brings the copy of a key_ or account_ record up to date. `out` is the record. */
int copy_publish(struct store *store, struct record_key key, struct entry *out, struct error *err);

/* The same for all of them. */
int copies_publish(struct store *store, struct error *err);
