/* MCP's methods, in both of its forms: with a handshake, and since 2026-07-28 with a version in each request. The
 * server keeps no state for either. It does no I/O. */
#pragma once

#include "cli/mcp/estate.h"
#include "cli/mcp/message.h"
#include "cli/mcp/tool.h"

/* Gives the reply to a request; or, for a call of a tool, NULL and the tool. */
json_t *protocol_answer(const struct estate *estate, const struct message *request, const struct tool **tool);

/* The reply that carries this result, which it takes. NULL without memory. */
json_t *protocol_reply(const struct message *request, json_t *result);
