/* What the broker's methods share. */
#pragma once

#include "lib/bus.h"
#include "lib/sql.h"
#include "lib/workqueue.h"
#include "services/credbroker/oauth.h"
#include "services/credbroker/seal.h"

struct broker {
    struct sql *store;
    struct master_key master_key;
    struct minter minter;
    struct bus *bus;
    struct workqueue *background;
};

/* Each is a bus_method's handler, whose context is the broker. */
typedef int broker_method_fn(void *context, const struct bus_caller *caller, const void *message, struct error *err);

/* keys.c */
broker_method_fn handle_key_add;
/* Keeps the keys bucket as full as the database, now and after each reconnection. */
int keys_publish(struct broker *broker, struct error *err);

/* secrets.c */
broker_method_fn handle_secret_create, handle_secret_rotate, handle_secret_get, handle_secret_delete,
    handle_secret_list;

/* leases.c */
broker_method_fn handle_grants_set, handle_revocations, handle_lease;
