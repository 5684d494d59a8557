/* The tokens that are kept. */
#include "services/credbroker/oauth.h"

#include "lib/cleanup.h"
#include "lib/fs.h"
#include "lib/id.h"
#include "lib/text.h"

#include <curl/curl.h>
#include <string.h>

#define ROOTS_MAX_BYTES ((size_t)4 * 1024 * 1024)
#define MARGIN_MAX_MS 60000
/* A failure is kept too, so that a busy sandbox does not hammer a server that is down. */
#define FAILURE_MS 1000
/* For one secret, so that a slow server cannot take all of the broker's threads. */
#define WAITERS_MAX 16

struct token {
    char secret_id[ID_SIZE];
    uint64_t version;
    struct deadline renew_at;
    unsigned users; /* The one who mints it and those who wait. */
    bool is_minting;
    int result;
    struct error failure;
    char text[TOKEN_SIZE];
};

int minter_init(struct minter *minter, const struct egress_settings *egress, struct error *err)
{
    *minter = (struct minter){ egress, .lock = PTHREAD_MUTEX_INITIALIZER, .minted = PTHREAD_COND_INITIALIZER };
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return error_no_memory(err);
    int r = *egress->upstream_ca ? fs_read(egress->upstream_ca, ROOTS_MAX_BYTES, &minter->extra_roots, NULL) : 0;
    if (r < 0)
        return error_errno(err, r, "cannot read %s", egress->upstream_ca);
    return ranges_parse(egress->allow_private, &minter->opened, err);
}

/* Its own entry, or else an emptied one: a free place, or that of the idle token nearest its end. */
static struct token *token_find(struct minter *minter, const char *secret_id, uint64_t version)
{
    struct token **spare = NULL;
    for (struct token **place = minter->tokens; place < minter->tokens + TOKENS_MAX; place++) {
        if (*place && (*place)->version == version && strcmp((*place)->secret_id, secret_id) == 0)
            return *place;
        bool is_better = !spare || (*spare && (!*place || (*place)->renew_at.at_ms < (*spare)->renew_at.at_ms));
        if (is_better && !(*place && (*place)->users > 0))
            spare = place;
    }
    if (!spare || (!*spare && !(*spare = malloc(sizeof(**spare)))))
        return NULL;
    **spare = (struct token){ .version = version };
    text_copy((*spare)->secret_id, ID_SIZE, secret_id);
    return *spare;
}

/* The lock is held, but not while the server is asked. Nobody reads a token that is being minted. */
static void token_mint(struct minter *minter, struct token *token, const Bus__OAuth2Client *client)
{
    uint64_t life_ms = 0;
    token->is_minting = true;
    pthread_mutex_unlock(&minter->lock);
    token->result = token_fetch(minter, client, token->text, &life_ms, &token->failure);
    pthread_mutex_lock(&minter->lock);
    uint64_t margin_ms = life_ms / 2 < MARGIN_MAX_MS ? life_ms / 2 : MARGIN_MAX_MS;
    token->renew_at = deadline_in(token->result < 0 ? FAILURE_MS : life_ms - margin_ms);
    token->is_minting = false;
    pthread_cond_broadcast(&minter->minted);
}

int minter_token(struct minter *minter, const char *secret_id, uint64_t version, const Bus__OAuth2Client *client,
                 char out[TOKEN_SIZE], struct error *err)
{
    LOCK_SCOPE(&minter->lock);
    struct token *token = token_find(minter, secret_id, version);
    if (!token || token->users > WAITERS_MAX)
        return error_refuse(err, ERROR_UNAVAILABLE, "too many requests are waiting for a token");
    token->users++;
    if (!token->is_minting && deadline_passed(token->renew_at))
        token_mint(minter, token, client);
    /* Minting has a deadline of its own. */
    while (token->is_minting)
        pthread_cond_wait(&minter->minted, &minter->lock);
    token->users--;

    if (token->result < 0)
        return error_refuse(err, ERROR_UNAVAILABLE, "no token from its OAuth2 server: %s", token->failure.message);
    return text_copy(out, TOKEN_SIZE, token->text);
}
