/* Holds the root file system still, and clean, while the host copies the disk. */
#pragma once

#include "guest/link/call.h"

call_handler serve_freeze, serve_thaw;
