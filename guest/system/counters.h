/* Numbers out of the kernel's small text files. What is missing or malformed counts as 0. */
#pragma once

#include <stdint.h>

/* From a line "KEY VALUE", as in /proc/meminfo and a cgroup's files. With an empty key, the first line's value. */
uint64_t counter_in_lines(const char *text, const char *key);

/* From the two lines that start with `row`, of which the first names the columns, as in /proc/net/snmp. */
uint64_t counter_in_columns(const char *text, const char *row, const char *column);

/* counter_in_lines() on the start of a file. */
uint64_t counter_read(int fd, const char *key);
uint64_t counter_read_path(const char *path, const char *key);

/* A line of /proc/meminfo, such as "MemTotal:". */
uint64_t meminfo_bytes(const char *key);
