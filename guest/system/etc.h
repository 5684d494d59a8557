/* The few files in /etc that the daemon keeps. They belong to the sandbox, which may have done anything to them, so
 * a failure is only logged. Each is overwritten in place: that needs no free block and waits for no disk. */
#pragma once

/* Whatever is there that is not a regular file, such as a link into /run, is replaced. */
void etc_write(const char *path, const char *text);

/* Makes the name resolve in /etc/hosts, and keeps the lines that others wrote. */
void etc_set_host(const char *hostname);

/* The text of a hosts file with the daemon's line set to that name. From malloc, or NULL. */
char *hosts_with_name(const char *hosts, const char *hostname);
