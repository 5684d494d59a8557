/* How a program joins the bus: the section [bus], and the files that it names. */
#pragma once

#include "lib/config.h"

/* Who may do what on a locked bus is in cli/pool/permissions.c. */
#define BUS_USER_API "api"
#define BUS_USER_SCHEDULER "scheduler"
#define BUS_USER_BROKER "broker"
#define BUS_USER_HOST "host"
#define BUS_USER_OPERATOR "operator"

#define BUS_SERVERS_MAX 16

struct bus_access {
    const char *urls; /* One server, or those of a cluster, by commas. */
    const char *password;
    const char *ca_file;
    const char *credentials_dir;

    /* From bus_access_load(). They last as long as the process. */
    char *roots;          /* With these the bus must speak TLS. */
    char credentials[32]; /* A path. Empty if the bus is not locked. */
    const char *user, *host;
};

struct config_section bus_access_section(struct bus_access *access);

/* Reads the files, so call it before dropping privileges. `host` is NULL but for BUS_USER_HOST. */
int bus_access_load(struct bus_access *access, const char *user, const char *host, struct error *err);

struct bus_servers {
    char text[2048];
    const char *urls[BUS_SERVERS_MAX];
    int count;
};

int bus_servers_parse(const char *urls, struct bus_servers *out, struct error *err);
