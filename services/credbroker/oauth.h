/* Access tokens for OAuth2 client credentials. The client's own secret never leaves the broker but for its token
 * server, which is a tenant's choice and so is reached under the same limits as a sandbox's connections. */
#pragma once

#include "lib/egress/reach.h"
#include "lib/egress/resolver.h"
#include "lib/egress/settings.h"
#include "lib/reader.h"
#include "proto/broker.pb-c.h"

#include <pthread.h>

#define TOKEN_SIZE 8193
#define TOKENS_MAX 1024

struct minter {
    const struct egress_settings *egress;
    struct ranges opened;
    char *extra_roots; /* PEM, or NULL. */
    pthread_mutex_t lock;
    pthread_cond_t minted;
    struct token *tokens[TOKENS_MAX];
};

int minter_init(struct minter *minter, const struct egress_settings *egress, struct error *err);

/* A kept token while it has life left, or else a new one. Those who want the same at once share one request.
 * Any failure is ERROR_UNAVAILABLE. */
int minter_token(struct minter *minter, const char *secret_id, uint64_t version, const Bus__OAuth2Client *client,
                 char out[TOKEN_SIZE], struct error *err);

struct token_server {
    char host[HOST_NAME_SIZE];
    uint16_t port;
};

/* Returns -EINVAL. */
int token_server_parse(const char *url, struct token_server *out);

/* Asks the server, and waits. */
int token_fetch(const struct minter *minter, const Bus__OAuth2Client *client, char out[TOKEN_SIZE], uint64_t *life_ms,
                struct error *err);

/* Reads the server's JSON. No I/O. */
int token_reply_parse(struct span reply, char out[TOKEN_SIZE], uint64_t *life_ms, struct error *err);
