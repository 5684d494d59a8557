/* What a copy has done so far, shown as progress once it has taken a while. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tally {
    uint64_t entries;
    uint64_t size_bytes;
    uint64_t total_bytes; /* 0 if it is not known. */
    uint64_t show_at_ms;
    bool is_quiet; /* The copy itself may be going to the terminal. */
};

/* Estimates the total from a local tree, if anyone would see it. */
void tally_expect_tree(struct tally *tally, const char *path);

void tally_add(struct tally *tally, uint64_t size_bytes);
