/* Builds and commits one nftables transaction in the inet family, through libnftnl and libmnl. The steps return
 * nothing: the first failure is kept, and is the result of the commit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NFT_BATCH_BYTES 16384

struct nft_batch {
    int result;
    uint32_t sequence;
    unsigned acks_due;
    struct mnl_nlmsg_batch *messages;
    struct nftnl_rule *rule; /* Between nft_rule_begin() and nft_rule_end(). */
    /* libmnl notices an overflow only once a message is written, so it needs as much again. */
    _Alignas(uint32_t) char bytes[2 * NFT_BATCH_BYTES];
};

void nft_batch_init(struct nft_batch *batch);
void nft_batch_clear(struct nft_batch *batch);
int nft_batch_commit(struct nft_batch *batch);

/* The commit gives -EEXIST if there is one. */
void nft_table_create(struct nft_batch *batch, const char *table);
void nft_table_delete(struct nft_batch *batch, const char *table);
/* A base chain, on the prerouting hook. `type` is "filter" or "nat". */
void nft_chain_create(struct nft_batch *batch, const char *table, const char *chain, const char *type, int32_t priority,
                      uint32_t policy);

void nft_rule_begin(struct nft_batch *batch, const char *table, const char *chain);
void nft_match_meta(struct nft_batch *batch, uint32_t key, const void *value, uint32_t size);
void nft_match_payload(struct nft_batch *batch, uint32_t base, uint32_t offset, const void *value, uint32_t size);
/* Matches when a bit of the mask is set. */
void nft_match_any_bit(struct nft_batch *batch, uint32_t base, uint32_t offset, const void *mask, uint32_t size);
/* Matches the packets over the rate, after a burst of twice as many. */
void nft_match_over(struct nft_batch *batch, uint64_t per_second);
void nft_verdict(struct nft_batch *batch, uint32_t verdict);
void nft_redirect(struct nft_batch *batch, uint16_t port);
void nft_count(struct nft_batch *batch);
void nft_reject(struct nft_batch *batch, uint32_t type, uint8_t code);
void nft_rule_end(struct nft_batch *batch);

/* The packets that the chain's counters have seen, or a negative errno. */
int64_t nft_sum_counters(const char *table, const char *chain);
