/* Tells the user what a sandbox was refused, from its audit log. */
#pragma once

#include "cli/client/client.h"
#include "lib/id.h"

/* It is only advice, so it says nothing if the log cannot be read. */
void refusals_report(struct client *client, struct sandbox_id sandbox);
