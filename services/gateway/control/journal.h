/* One sandbox's audit events on their way to the worker. What comes faster than gateway.audit_rate, or than the
 * worker takes it, is counted and sent as a summary. */
#pragma once

#include "proto/audit.pb-c.h"
#include "services/gateway/control/control.h"

struct journal;

/* NULL without memory. */
struct journal *journal_new(struct control *control, const char *sandbox_id);

/* Stamps the event, and escapes and cuts its text. */
void journal_add(struct journal *journal, const Bus__AuditEvent *event);

/* Connections are never summarised, or a flood could hide one. So none may be made while there is no room. */
bool journal_can_trace(const struct journal *journal);
void journal_trace(struct journal *journal, Bus__Connection *connection);

/* Calls `done` once the worker has all that was added before, or has failed to take it. */
void journal_flush(struct journal *journal, void (*done)(void *context), void *context);

/* It frees itself once it is empty. NULL is accepted. */
void journal_close(struct journal *journal);
