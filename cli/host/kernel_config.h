/* The options that the running kernel was built with. */
#pragma once

/* The first of the options, such as "NFT_NAT", that is neither built in nor a module. The list ends with NULL.
 * Returns NULL if none is missing, or if the host does not keep its kernel's configuration. */
const char *kernel_config_find_missing(const char *const *options);
