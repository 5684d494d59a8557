/* A fake of Firecracker and its jailer, for hosts that have neither. It runs no guest: it listens on both sockets,
 * prints each request as "METHOD PATH BODY" with single quotes, and misbehaves as its script says. */
#pragma once

/* In the slot's directory, read for each request: the start of a request, a newline, and the bytes to answer it with
 * or one of the words below. */
#define FAKE_SCRIPT_FILE "script"
#define FAKE_HANG "hang"
#define FAKE_EXIT "exit"

/* The whole script, for a build that has no seccomp filter, and for a jailer that fails. */
#define FAKE_UNFILTERED "unfiltered\n"
#define FAKE_BAD_JAILER "bad jailer\n"

/* It hangs up on this many CONNECTs, as if the guest were not listening yet, and then the guest speaks first. */
#define FAKE_CONNECTS_REFUSED 2
#define FAKE_GUEST_BYTES "hello"

/* What it writes to the memory file of a snapshot. */
#define FAKE_MEMORY_BYTES "pages"

/* The main function of a test program that has been given arguments. */
int fake_firecracker_main(int argc, char **argv);
