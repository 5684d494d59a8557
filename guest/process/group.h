/* The cgroup of one command. All lie under one whose limits leave memory and processes for the daemon. */
#pragma once

#include "lib/error.h"
#include "proto/guest.pb-c.h"

#include <stdbool.h>

struct command_group;

int command_groups_init(struct error *err);

/* Of all commands together. */
uint64_t command_groups_processes(void);
uint64_t command_groups_processes_max(void);
uint64_t command_groups_cpu_us(void);

/* Sets `*owner` to an empty group. It becomes NULL again when the group is gone, so it must not move. */
int command_group_take(struct command_group **owner, struct error *err);

/* For CLONE_INTO_CGROUP. */
int command_group_fd(const struct command_group *group);

Guest__Exit__Limit command_group_limit_hit(struct command_group *group);
void command_group_kill(struct command_group *group);

/* The command has ended. The group goes as soon as it is empty. */
void command_group_retire(struct command_group *group);

/* The owner of a retired group is going away. NULL is allowed. */
void command_group_disown(struct command_group *group);
