/* The nftables table of the network namespace that the caller is in:
 *
 *   table inet berth {
 *       chain ingress {
 *           type filter hook prerouting priority raw; policy drop
 *           ip saddr GUEST tcp flags syn counter
 *           ip saddr GUEST meta l4proto tcp reject with tcp reset
 *           ip saddr GUEST reject with icmpx port-unreachable
 *       }
 *   }
 */
#pragma once

#include <stdint.h>

/* Replaces any earlier table atomically. Returns 0 or a negative errno. */
int rules_install(void);

/* The TCP connections refused since the table was installed, or a negative errno. */
int64_t rules_count_denied(void);
