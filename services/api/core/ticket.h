/* What one request takes of this API: a place, memory and time. Tenants get fair shares (lib/fair_share.h) of the first
 * two, and core/pace.h divides the third.
 *
 * A request has one thread, and a thread one request at a time. So the ticket is the thread's, and no route can go
 * round it. On a thread that serves no request these functions do nothing. */
#pragma once

#include "lib/digest.h"
#include "lib/id.h"
#include "services/api/alarm.h"

struct ticket {
    int client_fd;
    struct party *party; /* NULL until it has entered. */
    size_t held_bytes;
    uint64_t opened_us, cpu_before_us, prepaid_us;

    bool has_key;
    struct digest key_hash;
    LIST_ENTRY(ticket) link; /* Among those that have a key. */
    uint64_t key_expires_at_ms;
    struct alarm expiry;
};

struct ticket_limits {
    uint64_t requests, memory_bytes;
    uint64_t cpu_percent; /* For pace_start(). */
};

int tickets_start(struct ticket_limits limits, struct error *err);

/* Makes it this thread's. The socket must stay open, and the ticket in place, until ticket_close(). */
void ticket_open(struct ticket *ticket, int client_fd);
void ticket_close(struct ticket *ticket);

/* Counts the request against the tenant, the first time, and waits for its turn. ERROR_RATE if the tenant has its
 * share. Visitors, who come by a token or to a public port, have a share apart, so that they cannot lock the tenant
 * out. */
int ticket_enter(struct tenant_id tenant, bool is_visitor, struct error *err);

/* Charges for a command, and returns how many milliseconds its start must wait. */
uint64_t ticket_book_command(void);

/* Waits for a turn for that much work on this thread. Charged only afterwards, many such requests would run at once. */
int ticket_prepay(uint64_t cpu_us, struct error *err);

/* Makes one of the request's holdings of memory, which starts as 0, that large. ERROR_RATE if that is beyond the
 * tenant's share; shrinking never fails, and needs no `err`. All holdings end with the request. */
int ticket_hold(size_t *held_bytes, size_t wanted_bytes, struct error *err);

/* The connection is cut when this key is revoked. Bind before reading the key's record, so as to miss no revocation. */
void ticket_bind_key(const struct digest *hash);
void ticket_expire_key_at(uint64_t unix_ms);
void ticket_unbind_key(void);

/* From any thread. */
void tickets_revoke_key(const char *hash_hex);
