/* What a client can do to a guest, done straight on its channel and as fast as the protocol allows. */
#pragma once

#include "lib/id.h"
#include "services/vmm-worker/channel/channel.h"

/* Runs a command to its end, which must be a success. `argv` ends with NULL. */
int bare_run(struct channel *channel, const char **argv, struct error *err);

/* These move that many bytes to and from one file in the guest. */
int bare_upload(struct channel *channel, const char *path, uint64_t size_bytes, struct error *err);
int bare_download(struct channel *channel, const char *path, uint64_t size_bytes, struct error *err);

/* Asks a port for a page and reads to the end, which must be at least that many bytes. */
int bare_fetch(struct channel *channel, unsigned port, uint64_t size_bytes, struct error *err);

/* A terminal that runs `cat`. */
struct bare_terminal {
    char stream[ID_SIZE];
    uint64_t typed;
};

int bare_terminal_open(struct channel *channel, struct bare_terminal *out, struct error *err);

/* Types a key with a read already waiting, as a client's is. `took_us` runs from the key to its echo. */
int bare_echo(struct channel *channel, struct bare_terminal *terminal, uint64_t *took_us, struct error *err);
