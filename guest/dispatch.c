#include "guest/dispatch.h"

#include "guest/files/calls.h"
#include "guest/process/calls.h"
#include "guest/stream/table.h"
#include "guest/system/freeze.h"
#include "guest/system/identity.h"
#include "guest/system/power.h"
#include "guest/system/trust.h"
#include "guest/system/usage.h"
#include "guest/tunnel/tunnel.h"
#include "guest/watch/watch.h"
#include "lib/cleanup.h"

static call_handler *const handlers[] = {
    [GUEST__REQUEST__CALL_REFRESH] = serve_refresh,
    [GUEST__REQUEST__CALL_REHEARSE] = serve_rehearse,
    [GUEST__REQUEST__CALL_SYNC] = serve_sync,
    [GUEST__REQUEST__CALL_SHUTDOWN] = serve_shutdown,
    [GUEST__REQUEST__CALL_USAGE] = serve_usage,
    [GUEST__REQUEST__CALL_TRUST] = serve_trust,
    [GUEST__REQUEST__CALL_FREEZE] = serve_freeze,
    [GUEST__REQUEST__CALL_THAW] = serve_thaw,
    [GUEST__REQUEST__CALL_SPAWN] = serve_spawn,
    [GUEST__REQUEST__CALL_DIAL] = serve_dial,
    [GUEST__REQUEST__CALL_WATCH] = serve_watch,
    [GUEST__REQUEST__CALL_READ] = serve_read,
    [GUEST__REQUEST__CALL_WRITE] = serve_write,
    [GUEST__REQUEST__CALL_HOLD] = serve_hold,
    [GUEST__REQUEST__CALL_CLOSE] = serve_close,
    [GUEST__REQUEST__CALL_SIGNAL] = serve_signal,
    [GUEST__REQUEST__CALL_RESIZE] = serve_resize,
    [GUEST__REQUEST__CALL_GET_PROCESS] = serve_get_process,
    [GUEST__REQUEST__CALL_LIST_PROCESSES] = serve_list_processes,
    [GUEST__REQUEST__CALL_FILE_OPEN] = serve_file_open,
    [GUEST__REQUEST__CALL_FILE_READ] = serve_file_read,
    [GUEST__REQUEST__CALL_FILE_WRITE] = serve_file_write,
    [GUEST__REQUEST__CALL_FILE_CLOSE] = serve_file_close,
    [GUEST__REQUEST__CALL_FILE_STAT] = serve_file_stat,
    [GUEST__REQUEST__CALL_FILE_LIST] = serve_file_list,
    [GUEST__REQUEST__CALL_FILE_MKDIR] = serve_file_mkdir,
    [GUEST__REQUEST__CALL_FILE_REMOVE] = serve_file_remove,
    [GUEST__REQUEST__CALL_FILE_RENAME] = serve_file_rename,
};

void dispatch_frame(const struct frame *frame)
{
    call_dispatch(frame, handlers, ARRAY_SIZE(handlers), "the sandbox's daemon is too old for this call");
}
