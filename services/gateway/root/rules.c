#include "services/gateway/root/rules.h"

#include "lib/cleanup.h"
#include "lib/guest_link.h"
#include "services/gateway/order.h"
#include "services/gateway/root/nft.h"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#define TABLE "berth"
#define FILTER "ingress"
#define NAT "to_proxy"
/* Ahead of connection tracking, which at -400 would first gather fragments. */
#define FILTER_PRIORITY (-450)
#define NAT_PRIORITY (-100)

/* Every match but MATCH_ALL is of IPv4 with the guest's own source address. */
enum match { MATCH_ALL, MATCH_GUEST, MATCH_FRAGMENT, MATCH_TCP, MATCH_SYN, MATCH_DNS_TCP, MATCH_DNS_UDP };
enum action { DO_ACCEPT, DO_DROP, DO_RESET, DO_UNREACHABLE, DO_TO_DNS, DO_TO_PROXY };

struct rule {
    const char *chain;
    enum match match;
    enum action action;
    uint64_t over_per_second; /* If set, the rule takes only what exceeds it. */
};

static void protocol_match(struct nft_batch *batch, uint8_t protocol)
{
    nft_match_meta(batch, NFT_META_L4PROTO, &protocol, sizeof(protocol));
}

static void match_add(struct nft_batch *batch, enum match match)
{
    uint8_t family = NFPROTO_IPV4;
    in_addr_t guest = inet_addr(GUEST_ADDRESS);
    uint16_t fragment_bits = htons(IP_MF | IP_OFFMASK);
    uint16_t dns = htons(DNS_PORT);
    uint8_t syn = TH_SYN;
    if (match == MATCH_ALL)
        return;
    nft_match_meta(batch, NFT_META_NFPROTO, &family, sizeof(family));
    nft_match_payload(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr), &guest, sizeof(guest));

    if (match == MATCH_FRAGMENT)
        nft_match_any_bit(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, frag_off), &fragment_bits,
                          sizeof(fragment_bits));
    else if (match != MATCH_GUEST)
        protocol_match(batch, match == MATCH_DNS_UDP ? IPPROTO_UDP : IPPROTO_TCP);
    if (match == MATCH_SYN)
        nft_match_any_bit(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), &syn, sizeof(syn));
    if (match == MATCH_DNS_TCP || match == MATCH_DNS_UDP)
        nft_match_payload(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, uh_dport), &dns, sizeof(dns));
}

static void action_add(struct nft_batch *batch, enum action action)
{
    if (action == DO_DROP || action == DO_RESET || action == DO_UNREACHABLE)
        nft_count(batch);
    if (action == DO_RESET)
        nft_reject(batch, NFT_REJECT_TCP_RST, 0);
    else if (action == DO_UNREACHABLE)
        nft_reject(batch, NFT_REJECT_ICMPX_UNREACH, NFT_REJECT_ICMPX_PORT_UNREACH);
    else if (action == DO_TO_DNS || action == DO_TO_PROXY)
        nft_redirect(batch, action == DO_TO_DNS ? DNS_PORT : PROXY_PORT);
    else
        nft_verdict(batch, action == DO_ACCEPT ? NF_ACCEPT : NF_DROP);
}

static int table_write(const struct gateway_settings *limits, bool replaces)
{
    const struct rule rules[] = {
        { FILTER, MATCH_GUEST, DO_DROP, limits->packet_rate },
        { FILTER, MATCH_FRAGMENT, DO_DROP },
        { FILTER, MATCH_SYN, DO_RESET, limits->connection_rate },
        { FILTER, MATCH_TCP, DO_ACCEPT },
        { FILTER, MATCH_DNS_UDP, DO_DROP, limits->dns_rate },
        { FILTER, MATCH_DNS_UDP, DO_ACCEPT },
        { FILTER, MATCH_GUEST, DO_UNREACHABLE },
        { FILTER, MATCH_ALL, DO_DROP },

        /* Whichever server the guest asks, we answer. A TCP flow that the listener does not know gets its reset. */
        { NAT, MATCH_DNS_UDP, DO_TO_DNS },
        { NAT, MATCH_DNS_TCP, DO_TO_DNS },
        { NAT, MATCH_TCP, DO_TO_PROXY },
    };

    CLEANUP(nft_batch_clear) struct nft_batch batch;
    nft_batch_init(&batch);
    if (replaces)
        nft_table_delete(&batch, TABLE);
    nft_table_create(&batch, TABLE);
    nft_chain_create(&batch, TABLE, FILTER, "filter", FILTER_PRIORITY, NF_DROP);
    nft_chain_create(&batch, TABLE, NAT, "nat", NAT_PRIORITY, NF_ACCEPT);
    for (const struct rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
        nft_rule_begin(&batch, TABLE, rule->chain);
        match_add(&batch, rule->match);
        if (rule->over_per_second)
            nft_match_over(&batch, rule->over_per_second);
        action_add(&batch, rule->action);
        nft_rule_end(&batch);
    }
    return nft_batch_commit(&batch);
}

int rules_install(const struct gateway_settings *limits)
{
    /* Deleting a table waits for an RCU grace period, which a new namespace need not pay. */
    int r = table_write(limits, false);
    return r == -EEXIST ? table_write(limits, true) : r;
}

int64_t rules_count_refused(void)
{
    return nft_sum_counters(TABLE, FILTER);
}
