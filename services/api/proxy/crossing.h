/* What may cross the port proxy, each way. A guest's pages are served from the API's own origin, so nothing that a
 * guest sends may act with that origin or change its state, and nothing that belongs to it may reach the guest. */
#pragma once

#include <stdbool.h>

/* On every reply. It gives the page an opaque origin, and a second policy can only add restrictions. */
#define CROSSING_CSP "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"

/* Whether the text can stand in a message's head as a method or a header's name, or as a header's value. */
bool crossing_is_token(const char *text);
bool crossing_is_value(const char *text);

/* Whether a header is passed on. Those that frame a message or concern one connection never are. */
bool crossing_passes_request_header(const char *name, const char *value);
bool crossing_passes_reply_header(const char *name, const char *value);

/* The same for a guest that is served under a host name of its own, whose cookies and policies are its own affair. */
bool crossing_passes_own_request_header(const char *name, const char *value);
bool crossing_passes_own_reply_header(const char *name, const char *value);
