#include "services/gateway/root/nft.h"

#include "lib/cleanup.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/common.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <string.h>

#define REPLY_BYTES 16384

/* Passes on whether libnftnl could allocate. */
static bool batch_holds(struct nft_batch *batch, bool allocated)
{
    if (!allocated && batch->result == 0)
        batch->result = -ENOMEM;
    return allocated;
}

static struct nlmsghdr *message_begin(struct nft_batch *batch, uint16_t type, uint16_t flags)
{
    batch->acks_due++;
    return nftnl_nlmsg_build_hdr(mnl_nlmsg_batch_current(batch->messages), type, NFPROTO_INET, flags | NLM_F_ACK,
                                 batch->sequence++);
}

static void message_end(struct nft_batch *batch)
{
    if (!mnl_nlmsg_batch_next(batch->messages) && batch->result == 0)
        batch->result = -ENOBUFS;
}

void nft_batch_init(struct nft_batch *batch)
{
    *batch = (struct nft_batch){ .sequence = 1 };
    batch->messages = mnl_nlmsg_batch_start(batch->bytes, NFT_BATCH_BYTES);
    if (!batch_holds(batch, batch->messages))
        return;
    nftnl_batch_begin(mnl_nlmsg_batch_current(batch->messages), batch->sequence++);
    message_end(batch);
}

static void rule_freep(struct nftnl_rule **rule)
{
    if (*rule)
        nftnl_rule_free(TAKE(*rule));
}

void nft_batch_clear(struct nft_batch *batch)
{
    rule_freep(&batch->rule);
    if (batch->messages)
        mnl_nlmsg_batch_stop(TAKE(batch->messages));
}

static void table_message(struct nft_batch *batch, const char *name, uint16_t type, uint16_t flags)
{
    struct nftnl_table *table = nftnl_table_alloc();
    if (!batch_holds(batch, table))
        return;
    batch_holds(batch, nftnl_table_set_str(table, NFTNL_TABLE_NAME, name) == 0);
    if (batch->result == 0) {
        nftnl_table_nlmsg_build_payload(message_begin(batch, type, flags), table);
        message_end(batch);
    }
    nftnl_table_free(table);
}

void nft_table_create(struct nft_batch *batch, const char *table)
{
    table_message(batch, table, NFT_MSG_NEWTABLE, NLM_F_CREATE | NLM_F_EXCL);
}

void nft_table_delete(struct nft_batch *batch, const char *table)
{
    table_message(batch, table, NFT_MSG_DELTABLE, 0);
}

void nft_chain_create(struct nft_batch *batch, const char *table, const char *name, const char *type, int32_t priority,
                      uint32_t policy)
{
    struct nftnl_chain *chain = nftnl_chain_alloc();
    if (!batch_holds(batch, chain))
        return;
    batch_holds(batch, nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, table) == 0 &&
                           nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name) == 0 &&
                           nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type) == 0);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, NF_INET_PRE_ROUTING);
    nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
    nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
    if (batch->result == 0) {
        nftnl_chain_nlmsg_build_payload(message_begin(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE), chain);
        message_end(batch);
    }
    nftnl_chain_free(chain);
}

static struct nftnl_rule *rule_new(const char *table, const char *chain)
{
    CLEANUP(rule_freep) struct nftnl_rule *rule = nftnl_rule_alloc();
    if (!rule || nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, table) < 0 ||
        nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chain) < 0)
        return NULL;
    return TAKE(rule);
}

void nft_rule_begin(struct nft_batch *batch, const char *table, const char *chain)
{
    batch->rule = rule_new(table, chain);
    batch_holds(batch, batch->rule);
}

/* The rule owns it. NULL after any failure. */
static struct nftnl_expr *expression_add(struct nft_batch *batch, const char *name)
{
    struct nftnl_expr *expression = batch->result == 0 ? nftnl_expr_alloc(name) : NULL;
    if (batch_holds(batch, expression))
        nftnl_rule_add_expr(batch->rule, expression);
    return expression;
}

static void compare_loaded(struct nft_batch *batch, uint32_t relation, const void *value, uint32_t size)
{
    struct nftnl_expr *compare = expression_add(batch, "cmp");
    if (!compare)
        return;
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_OP, relation);
    nftnl_expr_set(compare, NFTNL_EXPR_CMP_DATA, value, size);
}

void nft_match_meta(struct nft_batch *batch, uint32_t key, const void *value, uint32_t size)
{
    struct nftnl_expr *load = expression_add(batch, "meta");
    if (!load)
        return;
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_KEY, key);
    nftnl_expr_set_u32(load, NFTNL_EXPR_META_DREG, NFT_REG_1);
    compare_loaded(batch, NFT_CMP_EQ, value, size);
}

static void payload_load(struct nft_batch *batch, uint32_t base, uint32_t offset, uint32_t size)
{
    struct nftnl_expr *load = expression_add(batch, "payload");
    if (!load)
        return;
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_BASE, base);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_LEN, size);
    nftnl_expr_set_u32(load, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
}

void nft_match_payload(struct nft_batch *batch, uint32_t base, uint32_t offset, const void *value, uint32_t size)
{
    payload_load(batch, base, offset, size);
    compare_loaded(batch, NFT_CMP_EQ, value, size);
}

void nft_match_any_bit(struct nft_batch *batch, uint32_t base, uint32_t offset, const void *mask, uint32_t size)
{
    static const uint8_t zeros[NFT_REG_SIZE];
    payload_load(batch, base, offset, size);
    struct nftnl_expr *masking = expression_add(batch, "bitwise");
    if (!masking)
        return;
    nftnl_expr_set_u32(masking, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
    nftnl_expr_set_u32(masking, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
    nftnl_expr_set_u32(masking, NFTNL_EXPR_BITWISE_LEN, size);
    nftnl_expr_set(masking, NFTNL_EXPR_BITWISE_MASK, mask, size);
    nftnl_expr_set(masking, NFTNL_EXPR_BITWISE_XOR, zeros, size);
    compare_loaded(batch, NFT_CMP_NEQ, zeros, size);
}

void nft_match_over(struct nft_batch *batch, uint64_t per_second)
{
    struct nftnl_expr *limit = expression_add(batch, "limit");
    if (!limit)
        return;
    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_RATE, per_second);
    nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_UNIT, 1);
    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_BURST, (uint32_t)(2 * per_second));
    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_TYPE, NFT_LIMIT_PKTS);
    nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_FLAGS, NFT_LIMIT_F_INV);
}

void nft_verdict(struct nft_batch *batch, uint32_t verdict)
{
    struct nftnl_expr *immediate = expression_add(batch, "immediate");
    if (!immediate)
        return;
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_VERDICT, verdict);
}

void nft_redirect(struct nft_batch *batch, uint16_t port)
{
    struct nftnl_expr *immediate = expression_add(batch, "immediate");
    struct nftnl_expr *redirect = expression_add(batch, "redir");
    if (!immediate || !redirect)
        return;
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
    nftnl_expr_set_u16(immediate, NFTNL_EXPR_IMM_DATA, htons(port));
    nftnl_expr_set_u32(redirect, NFTNL_EXPR_REDIR_REG_PROTO_MIN, NFT_REG_1);
}

void nft_count(struct nft_batch *batch)
{
    expression_add(batch, "counter");
}

void nft_reject(struct nft_batch *batch, uint32_t type, uint8_t code)
{
    struct nftnl_expr *reject = expression_add(batch, "reject");
    if (!reject)
        return;
    nftnl_expr_set_u32(reject, NFTNL_EXPR_REJECT_TYPE, type);
    nftnl_expr_set_u8(reject, NFTNL_EXPR_REJECT_CODE, code);
}

void nft_rule_end(struct nft_batch *batch)
{
    if (batch->result == 0) {
        nftnl_rule_nlmsg_build_payload(message_begin(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND), batch->rule);
        message_end(batch);
    }
    rule_freep(&batch->rule);
}

static void socket_closep(struct mnl_socket **socket)
{
    if (*socket)
        mnl_socket_close(TAKE(*socket));
}

/* Sends the request, and reads until `endings` acknowledgements or dumps have ended. The kernel answers within the
 * call that sends or receives, so there is never anything to wait for. */
static int exchange(const void *request, size_t size, unsigned endings, mnl_cb_t on_message, void *context)
{
    CLEANUP(socket_closep)
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (!socket || mnl_socket_sendto(socket, request, size) < 0)
        return -errno;
    while (endings > 0) {
        _Alignas(uint32_t) char reply[REPLY_BYTES];
        ssize_t got = mnl_socket_recvfrom(socket, reply, sizeof(reply));
        int status = got < 0 ? MNL_CB_ERROR : mnl_cb_run(reply, (size_t)got, 0, 0, on_message, context);
        if (status == MNL_CB_ERROR)
            return -errno;
        endings -= status == MNL_CB_STOP;
    }
    return 0;
}

int nft_batch_commit(struct nft_batch *batch)
{
    if (batch->result == 0) {
        nftnl_batch_end(mnl_nlmsg_batch_current(batch->messages), batch->sequence++);
        message_end(batch);
    }
    if (batch->result < 0)
        return batch->result;
    return exchange(batch->bytes, mnl_nlmsg_batch_size(batch->messages), batch->acks_due, NULL, NULL);
}

static int counter_add(struct nftnl_expr *expression, void *total)
{
    if (strcmp(nftnl_expr_get_str(expression, NFTNL_EXPR_NAME), "counter") == 0)
        *(uint64_t *)total += nftnl_expr_get_u64(expression, NFTNL_EXPR_CTR_PACKETS);
    return 0;
}

static int on_rule(const struct nlmsghdr *message, void *total)
{
    CLEANUP(rule_freep) struct nftnl_rule *rule = nftnl_rule_alloc();
    if (!rule || nftnl_rule_nlmsg_parse(message, rule) < 0)
        return MNL_CB_ERROR;
    nftnl_expr_foreach(rule, counter_add, total);
    return MNL_CB_OK;
}

int64_t nft_sum_counters(const char *table, const char *chain)
{
    CLEANUP(rule_freep) struct nftnl_rule *filter = rule_new(table, chain);
    if (!filter)
        return -ENOMEM;
    _Alignas(uint32_t) char bytes[NFT_BATCH_BYTES] = { 0 };
    struct nlmsghdr *request = nftnl_nlmsg_build_hdr(bytes, NFT_MSG_GETRULE, NFPROTO_INET, NLM_F_DUMP, 1);
    nftnl_rule_nlmsg_build_payload(request, filter);

    uint64_t total = 0;
    int r = exchange(request, request->nlmsg_len, 1, on_rule, &total);
    return r < 0 ? r : (int64_t)(total & INT64_MAX);
}
