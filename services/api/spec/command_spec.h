/* The JSON that describes a command. What comes out points into the JSON and the arena. */
#pragma once

#include "lib/error.h"
#include "proto/guest.pb-c.h"
#include "services/api/json/arena.h"

#include <jansson.h>
#include <stdbool.h>

/* A CreateCommandRequest: command, cwd, env, user, timeout, stdin, pty and retain. */
int command_spec_parse(const json_t *body, struct arena *arena, Guest__Command *out, struct error *err);

/* Its parts, for requests of other shapes. Each leaves its result as it was if the field is absent. */
int command_spec_argv(const json_t *body, struct arena *arena, Guest__Command *command, struct error *err);
int command_spec_env(const json_t *body, struct arena *arena, size_t *count, Guest__Variable ***env, struct error *err);
int command_spec_size(const json_t *body, const char *name, struct arena *arena, Guest__TerminalSize **out,
                      struct error *err);

/* A sandbox's `env`: the same limits, but its names need not be ones that a shell can use. */
int command_spec_variables(const json_t *body, const char *name, struct arena *arena, size_t *count,
                           Guest__Variable ***env, struct error *err);

/* Whether a shell can use the name, which is not empty. */
bool command_spec_is_variable(const char *name);

#define COMMAND_CWD_MAX_BYTES 4096
#define COMMAND_USER_MAX_BYTES 64
