/* Two brokers, each with a database of its own, on one real nats-server. They last as long as the test program. */
#pragma once

#include "services/credbroker/broker.h"
#include "tests/unit/unit.h"

extern struct broker brokers[2];
extern char rig_directory[];

/* For cmocka's group. */
int rig_start(void **state);
int rig_stop(void **state);

/* Each of the two in turn, so that every test shows that one knows what the other has acknowledged. */
struct broker *next_broker(void);

/* The server comes back with nothing, and no broker has done anything about it yet. */
void rig_wipe_bus(void);

int rig_count(const struct broker *broker, const char *prefix);

/* A place for an error that the test does not read. */
#define UNREAD (&(struct error){ 0 })
