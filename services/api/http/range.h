/* The Range header (RFC 9110, section 14). */
#pragma once

#include <stdint.h>

struct byte_range {
    uint64_t offset;
    uint64_t size_bytes; /* Never 0. */
};

/* Finds the one range that the header asks of a file. -ERANGE: the file has none of it. -EINVAL: the header is
 * malformed, has another unit or has several ranges, and is to be ignored. */
int byte_range_parse(const char *header, uint64_t file_bytes, struct byte_range *out);
