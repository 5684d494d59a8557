/* The words that the API and messages use for the enums in records.proto. Unknown values give "unknown". */
#pragma once

#include "proto/records.pb-c.h"

const char *state_name(Bus__Sandbox__State state);
const char *action_name(Bus__Operation__Action action);
