/* The calls about files. */
#pragma once

#include "guest/link/call.h"

/* On a file's content, through a handle. */
call_handler serve_file_open, serve_file_read, serve_file_write, serve_file_close;

/* Commits nothing. */
void file_handles_close_all(void);

/* On names. */
call_handler serve_file_stat, serve_file_list, serve_file_mkdir, serve_file_remove, serve_file_rename;
