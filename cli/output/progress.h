/* What a long step is doing, on one line of stderr that the next call replaces. Anyone's text may be passed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Only on a terminal, and not from a job in its background. Otherwise the functions below do nothing. */
bool progress_is_visible(void);

void progress_show(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* "Draining [#####     ]  50%  3 of 6". */
void progress_count(const char *doing, uint64_t done, uint64_t total);

/* The same with sizes, which may be called at any rate. There is no bar if the total is 0, for unknown. */
void progress_bytes(const char *doing, uint64_t done_bytes, uint64_t total_bytes);

/* Removes the line, as report() does too. */
void progress_clear(void);
