/* Asks a worker to delete a snapshot. */
#pragma once

#include "lib/bus.h"
#include "proto/records.pb-c.h"

/* Its own host is asked first. If that is silent and the snapshot is in the blob store, `standin` is. */
int snapshot_ask_deletion(struct bus *bus, const Bus__Snapshot *snapshot, const char *standin, struct deadline deadline,
                          struct error *err);
