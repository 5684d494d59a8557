/* A blocked reader sends nothing, so it would never learn that its peer is gone. But the kernel answers a SYN on an
 * open connection with an ACK that has the right numbers (RFC 5961, section 4), and the daemon can hand it that SYN. */
#include "guest/system/connections.h"

#include "lib/buffer.h"
#include "lib/cleanup.h"
#include "lib/guest_link.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>

/* The kernel prints an address as 32-bit words in the host's order. Those before an IPv4 address in tcp6: */
#define MAPPED_PREFIX "0000000000000000FFFF0000"

bool connection_parse(const char *line, struct connection *out)
{
    char local[9], local_port[5], remote[9], remote_port[5], state[3];
#define ENDPOINT(prefix) " " prefix "%8[0-9A-F]:%4[0-9A-F]"
#define ROW(prefix) " %*[0-9]:" ENDPOINT(prefix) ENDPOINT(prefix) " %2[0-9A-F]"
    if (sscanf(line, ROW(""), local, local_port, remote, remote_port, state) != 5 &&
        sscanf(line, ROW(MAPPED_PREFIX), local, local_port, remote, remote_port, state) != 5)
        return false;

    struct connection found = {
        .local_address = (in_addr_t)strtoul(local, NULL, 16),
        .remote_address = (in_addr_t)strtoul(remote, NULL, 16),
        .local_port = htons((uint16_t)strtoul(local_port, NULL, 16)),
        .remote_port = htons((uint16_t)strtoul(remote_port, NULL, 16)),
    };
    unsigned long phase = strtoul(state, NULL, 16);
    if ((phase != TCP_ESTABLISHED && phase != TCP_FIN_WAIT1 && phase != TCP_FIN_WAIT2) ||
        found.local_address != inet_addr(GUEST_ADDRESS) || found.remote_address == found.local_address)
        return false;
    *out = found;
    return true;
}

struct segment {
    struct iphdr ip;
    struct tcphdr tcp;
};

/* Of the pseudo-header and the TCP header. The addresses end the IP header, so all but two words lie together. */
static uint16_t checksum_of(const struct segment *segment)
{
    uint16_t words[(sizeof(*segment) - offsetof(struct iphdr, saddr)) / sizeof(uint16_t)];
    memcpy(words, (const char *)segment + offsetof(struct iphdr, saddr), sizeof(words));
    uint32_t sum = (uint32_t)htons(IPPROTO_TCP) + htons(sizeof(segment->tcp));
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        sum += words[i];
    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

/* It is addressed to the guest itself, and so never leaves it. */
static int deliver_syn(int raw, const struct connection *connection)
{
    struct segment segment = {
        .ip = { .version = IPVERSION,
                .ihl = sizeof(segment.ip) / sizeof(uint32_t),
                .ttl = IPDEFTTL,
                .protocol = IPPROTO_TCP,
                .saddr = connection->remote_address,
                .daddr = connection->local_address },
        .tcp = { .th_sport = connection->remote_port,
                 .th_dport = connection->local_port,
                 .th_off = sizeof(segment.tcp) / sizeof(uint32_t),
                 .th_flags = TH_SYN },
    };
    segment.tcp.th_sum = checksum_of(&segment);
    struct sockaddr_in self = { .sin_family = AF_INET, .sin_addr.s_addr = connection->local_address };
    return sendto(raw, &segment, sizeof(segment), 0, (struct sockaddr *)&self, sizeof(self)) < 0 ? -errno : 0;
}

static int probe_table(const char *path, int *raw)
{
    CLEANUP(fclosep) FILE *table = fopen(path, "re");
    if (!table)
        return errno == ENOENT ? 0 : -errno;

    /* All are read first, since a table that shrinks between two reads skips rows. */
    CLEANUP(buffer_clear) struct buffer found = { 0 };
    struct connection connection;
    for (char line[256]; fgets(line, sizeof(line), table);)
        if (connection_parse(line, &connection) && buffer_append(&found, &connection, sizeof(connection)) < 0)
            return -ENOMEM;

    if (found.size > 0 && *raw < 0 && (*raw = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW)) < 0)
        return -errno;
    int r = 0;
    for (size_t at = 0; r == 0 && at < found.size; at += sizeof(connection)) {
        memcpy(&connection, found.data + at, sizeof(connection));
        r = deliver_syn(*raw, &connection);
    }
    return r;
}

int connections_probe(struct error *err)
{
    CLEANUP(closep) int raw = -1;
    int r = probe_table("/proc/net/tcp", &raw);
    if (r == 0)
        r = probe_table("/proc/net/tcp6", &raw);
    return r < 0 ? error_errno(err, r, "cannot probe the inherited connections") : 0;
}
