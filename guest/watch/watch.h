/* A file watch, as a stream of events. Nothing can slow their source: a reader that falls behind gets a gap. */
#pragma once

#include "guest/link/call.h"

call_handler serve_watch;
