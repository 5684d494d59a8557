/* Views: helper VMs whose root is a snapshot's file system. File calls are relayed to them unread. */
#pragma once

struct views;

/* NULL without memory. */
struct views *views_new(void);
