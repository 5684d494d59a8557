#include "services/gateway/root/rules.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "services/gateway/root/nft.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stddef.h>

#define TABLE "berth"
#define CHAIN "ingress"
#define PRIORITY_RAW (-300)

/* What no rule answers, forged sources and other protocols among it, falls to the chain's policy. */
static void rule_begin_from_guest(struct nft_batch *batch)
{
    uint8_t family = NFPROTO_IPV4;
    in_addr_t guest = inet_addr(GUEST_ADDRESS);
    nft_rule_begin(batch, TABLE, CHAIN);
    nft_match_meta(batch, NFT_META_NFPROTO, &family, sizeof(family));
    nft_match_payload(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr), &guest, sizeof(guest));
}

static void rule_begin_tcp(struct nft_batch *batch)
{
    uint8_t protocol = IPPROTO_TCP;
    rule_begin_from_guest(batch);
    nft_match_meta(batch, NFT_META_L4PROTO, &protocol, sizeof(protocol));
}

static int table_write(bool replaces)
{
    CLEANUP(nft_batch_clear) struct nft_batch batch;
    nft_batch_init(&batch);
    if (replaces)
        nft_table_delete(&batch, TABLE);
    nft_table_create(&batch, TABLE);
    nft_chain_create(&batch, TABLE, CHAIN, NF_INET_PRE_ROUTING, PRIORITY_RAW, NF_DROP);

    uint8_t syn = TH_SYN;
    rule_begin_tcp(&batch);
    nft_match_payload(&batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), &syn, sizeof(syn));
    nft_count(&batch);
    nft_rule_end(&batch);

    rule_begin_tcp(&batch);
    nft_reject(&batch, NFT_REJECT_TCP_RST, 0);
    nft_rule_end(&batch);

    rule_begin_from_guest(&batch);
    nft_reject(&batch, NFT_REJECT_ICMPX_UNREACH, NFT_REJECT_ICMPX_PORT_UNREACH);
    nft_rule_end(&batch);

    return nft_batch_commit(&batch);
}

int rules_install(void)
{
    /* Deleting a table waits for an RCU grace period, which a new namespace need not pay. */
    int r = table_write(false);
    return r == -EEXIST ? table_write(true) : r;
}

int64_t rules_count_denied(void)
{
    return nft_sum_counters(TABLE, CHAIN);
}
