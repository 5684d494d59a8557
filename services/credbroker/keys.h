/* Serves `broker.key_add`, and keeps the keys bucket as full as the database. */
#pragma once

#include "lib/bus.h"
#include "lib/workqueue.h"
#include "services/credbroker/store.h"

struct broker {
    struct sql *store;
    struct bus *bus;
    struct workqueue *background;
};

/* The store is open already. */
int broker_start(struct broker *broker, struct bus *bus, struct error *err);
