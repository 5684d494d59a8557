/* The methods by which a scheduler moves a sandbox. proto/move.proto says what each does. */
#pragma once

#include "services/vmm-worker/rpc/rpc.h"

rpc_handler rpc_release, rpc_adopt, rpc_fence;
