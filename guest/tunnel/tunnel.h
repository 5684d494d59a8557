/* A TCP connection to a port on the guest's loopback, as a stream. Each direction ends by itself. */
#pragma once

#include "guest/link/call.h"

call_handler serve_dial;
