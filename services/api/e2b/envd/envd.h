/* What E2B's daemon serves in a sandbox. Here the API serves it, from calls to Berth's own. */
#pragma once

#include "services/api/e2b/request.h"

e2b_handler envd_health;
e2b_handler envd_download, envd_upload;

e2b_handler envd_process_start, envd_process_connect;
e2b_handler envd_process_list, envd_process_signal, envd_process_resize;
e2b_handler envd_input_send, envd_input_stream, envd_input_close;

e2b_handler envd_file_stat, envd_file_list, envd_file_mkdir, envd_file_move, envd_file_remove;
e2b_handler envd_watch_stream, envd_watcher_create, envd_watcher_poll, envd_watcher_remove;
