/* Answers of tenants' servers that are kept for a while. Those who want the same one at once share one request, and
 * only so many may wait for it, so that a slow server cannot take all of the broker's threads. */
#pragma once

#include "lib/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define MEMO_ANSWERS_MAX 1024

struct memo {
    size_t answer_size;
    pthread_mutex_t lock;
    pthread_cond_t answered;
    struct answer *answers[MEMO_ANSWERS_MAX];
};

#define MEMO_INIT(size) ((struct memo){ (size), PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER })

struct question {
    const char *id;
    uint64_t version;
    bool wants_fresh; /* Only a request that is under way will do. */
    /* Asks the server, with a deadline of its own. */
    int (*ask)(const void *context, void *out, uint64_t *keep_ms, struct error *err);
    const void *context;
};

int memo_get(struct memo *memo, const struct question *question, void *out, struct error *err);

/* Starts a thread that wipes each answer once it has run out. */
int memo_sweeper_start(struct memo *memo, struct error *err);
