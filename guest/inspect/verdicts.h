/* Which inodes are certainly the same on two drives: those whose own bytes are, and whose blocks have not changed.
 * No time stamp is believed. Reading the inode tables costs far less than asking the kernel about each file. */
#pragma once

#include "guest/inspect/drive.h"
#include "guest/inspect/ext4.h"

/* Declare as `CLEANUP(verdicts_clear) struct verdicts verdicts = { 0 };`. */
struct verdicts {
    uint8_t *of_inodes;
    size_t count;
};

/* Whatever cannot be read or understood stays suspect. */
void verdicts_reach(struct verdicts *verdicts, const struct pair *pair);
enum inode_verdict verdicts_get(const struct verdicts *verdicts, uint64_t inode_number);
void verdicts_clear(struct verdicts *verdicts);
