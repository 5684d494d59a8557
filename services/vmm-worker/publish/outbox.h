/* Takes what the database has committed to the disk, and then to KV. One thread does it for everyone, so that one
 * sync serves all who wait. If the bus is away, the rows stay in the outbox table until it is back. */
#pragma once

#include "lib/bus.h"
#include "services/vmm-worker/db/db.h"

struct outbox;

/* `pool_host` is the name of a host that is in a pool, and otherwise NULL. */
int outbox_start(struct db *db, struct bus *bus, const char *pool_host, struct outbox **out, struct error *err);

/* Publishes soon. It does not block. */
void outbox_kick(struct outbox *outbox);

/* Waits until all that was committed before the call is durable and published, or until the deadline. */
void outbox_flush(struct outbox *outbox, struct deadline deadline);

/* Sends a copy of the reply at that same point, and holds no thread meanwhile. If publishing keeps failing, the
 * caller gets that failure instead. */
int outbox_reply(struct outbox *outbox, const struct bus_caller *caller, const ProtobufCMessage *reply,
                 struct error *err);
