/* What the CLI itself says, on stderr. Control characters are escaped, so anyone's text may be passed. */
#pragma once

/* One line, after "berth: ". */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Shows what a long step is doing, on one line that the next call replaces. It does nothing unless stderr is a
 * terminal. report() and progress_clear() remove the line. */
void progress_show(const char *format, ...) __attribute__((format(printf, 1, 2)));
void progress_clear(void);
