/* The one INI file. Each program declares the sections that it reads and passes over the other programs'.
 * BERTH_<SECTION>_<KEY> in the environment overrides a key. Names ignore case; CRLF and a BOM are accepted. */
#pragma once

#include "lib/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum config_type {
    CONFIG_TEXT,     /* const char *, never NULL */
    CONFIG_NUMBER,   /* uint64_t, from min to max */
    CONFIG_DURATION, /* uint64_t milliseconds, written as 30s, 1.5m, 6h or 7d */
    CONFIG_FLAG,     /* bool: yes, no, true, false, on, off, 1 or 0 */
    CONFIG_CHOICE,   /* unsigned: the index in `choices` */
};

struct config_key {
    const char *name;
    enum config_type type;
    size_t offset;        /* Of the field, in the section's struct. */
    const char *fallback; /* The default, as it would be written. */
    uint64_t min, max;
    const char *const *choices;                        /* Ends with NULL. */
    int (*check)(const char *text, struct error *err); /* Optional, for text that is not empty. */
};

struct config_section {
    const char *name;
    const struct config_key *keys;
    size_t key_count;
    void *values;
    bool is_partial; /* Another program owns the section, so keys that are not listed are passed over. */
};

/* Owns the text that the sections' structs point to. */
struct config;

/* Applies the defaults, the file (unless `path` is NULL) and the environment. Errors name the file and line, or
 * the variable. */
int config_load(const char *path, const struct config_section *sections, size_t section_count, struct config **out,
                struct error *err);

/* The defaults and the given text alone. `origin` names it in errors. */
int config_parse(const char *origin, const char *text, size_t size, const struct config_section *sections,
                 size_t section_count, struct config **out, struct error *err);

void config_freep(struct config **config);
