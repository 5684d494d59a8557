/* The grants of deleted sandboxes, of which the broker has yet to hear. */
#pragma once

#include "proto/broker.pb-c.h"
#include "services/vmm-worker/db/db.h"

/* It is as durable as the next commit. */
int db_add_withdrawal(struct db *db, const Bus__GrantsRequest *request, struct error *err);

/* Any one of them, for message_free(). Returns 1, 0 if there is none, or a negative errno. */
int db_get_withdrawal(struct db *db, Bus__GrantsRequest **out, struct error *err);

int db_drop_withdrawal(struct db *db, const char *sandbox_id, struct error *err);
