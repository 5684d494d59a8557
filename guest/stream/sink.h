/* Reads and drops what a finished command's background children still write, so that none blocks or gets SIGPIPE. */
#pragma once

/* Takes a non-blocking descriptor, and closes it at its end. */
void sink_adopt(int fd);
