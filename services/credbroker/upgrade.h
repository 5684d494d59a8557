/* Databases from before brokers shared their records. */
#pragma once

#include "lib/sql.h"

/* Turns the rows of the older tables into records. It can be cut short and repeated. No other thread may be running. */
int upgrade_replica(struct sql *replica, struct error *err);
