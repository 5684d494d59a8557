/* What the sandbox is using, for its statistics and to tell whether it is idle. */
#pragma once

#include "guest/link/call.h"

call_handler serve_usage;
