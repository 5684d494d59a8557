/* Typed IDs: a prefix and a lower-case UUID, kept as text that is safe in a path, a KV key or a bus subject. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ID_SIZE 48

struct sandbox_id {
    char text[ID_SIZE];
};

struct operation_id {
    char text[ID_SIZE];
};

struct snapshot_id {
    char text[ID_SIZE];
};

struct tenant_id {
    char text[ID_SIZE];
};

struct session_id {
    char text[ID_SIZE];
};

/* New IDs are UUIDv7, so they sort by time. */
struct sandbox_id sandbox_id_new(void);
struct operation_id operation_id_new(void);
struct snapshot_id snapshot_id_new(void);
struct tenant_id tenant_id_new(void);

/* The prefix is "proc_", "term_", "watch_" or "port_". */
struct session_id session_id_new(const char *prefix);

/* For names that need no type of their own, such as "req_". The prefix has at most 11 bytes. */
void id_generate(const char *prefix, char out[ID_SIZE]);

/* These return -EINVAL for malformed text, or NULL. Upper-case hex digits are accepted. */
int sandbox_id_parse(const char *text, struct sandbox_id *out);
int operation_id_parse(const char *text, struct operation_id *out);
int snapshot_id_parse(const char *text, struct snapshot_id *out);
int tenant_id_parse(const char *text, struct tenant_id *out);
int session_id_parse(const char *text, struct session_id *out);

#define NAME_SIZE 64

/* A host's or a tenant's name: 1 to 63 of A-Za-z0-9_-, so that it is one token of a subject. */
bool name_is_valid(const char *name);
