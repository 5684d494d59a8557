/* The calls that come before a save or the end of the VM. */
#pragma once

#include "guest/link/call.h"

call_handler serve_sync, serve_shutdown;
