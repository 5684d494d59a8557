/* The calls about commands. */
#pragma once

#include "guest/link/call.h"

call_handler serve_spawn, serve_rehearse, serve_signal, serve_resize, serve_get_process, serve_list_processes;
