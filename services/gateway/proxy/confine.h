/* What a proxy gives up before it reads a byte from its guest. */
#pragma once

/* Becomes the user, given in decimal, with bounded memory and no core dump, and dies with its parent. */
int confine_become(const char *user);

/* From here on it can use only the descriptors that it has or is sent. */
int confine_calls(void);
