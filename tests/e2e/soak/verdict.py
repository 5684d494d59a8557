"""Tells leaks from what is kept on purpose. No allowance grows with the count of lifecycles, but for kept records."""

KIB, MIB = 1 << 10, 1 << 20

# What a process may gain while it is watched: the high-water marks of its caches and its pool of threads. The heap is
# the sharp measure. Resident memory includes what each of malloc's arenas keeps for later.
PROCESS_SPARE = {"heap": 512 * KIB, "resident": 16 * MIB, "threads": 16, "mappings": 64}
# The worker's database is in its page cache, up to SQLite's default size for that.
PAGE_CACHE = 2 * MIB
# The bus caches blocks, and indexes each record that it keeps. With GOGC=400 its heap grows to five times that.
BUS_SPARE, BUS_MEMORY_PER_RECORD = 5 * 32 * MIB, 5 * 512
DESCRIPTORS_SPARE = 2
# That of a scan, such as a pruning or a reading, lingers for some seconds.
CONSUMERS_SPARE = 3

# A database's write-ahead log grows to 4 MiB and stays so. Each of seven logs has two files, of up.log_mib.
DISK_SPARE = {"pool": 2 * MIB, "worker": 6 * MIB, "broker": 5 * MIB, "logs": 15 * MIB, "nats": 4 * MIB}

# How old a deletion's marker may get while work goes on: ten minutes, and the time until the next pruning.
MARKER_LIFE_S = 15 * 60
# The broker remembers a deleted sandbox for an hour, and prunes every ten minutes at most.
BROKER_LIFE_S = 75 * 60
BROKERS_BUCKETS = ("broker", "rates")
# A row for each hour, for 400 days; and the broker's copy of its bucket.
ROWS_OF_BUCKETS = {"worker.usage": "usage", "broker.records": "broker"}


def grown(what, before, after, spare=0):
    if after > before + spare:
        yield f"{what}: from {before:,} to {after:,}" + (f", where {spare:,} more are allowed" if spare else "")


def kept_records(reading):
    return sum(bucket["values"] + bucket.get("markers", 0) for bucket in reading["buckets"].values())


def bucket_leaks(name, first, bucket, rest_s):
    yield from grown(f"consumers of the bucket {name}", first["consumers"], bucket["consumers"], CONSUMERS_SPARE)
    if bucket["life_s"]:
        return
    value_ages, marker_ages = ([age - rest_s for age in ages] for ages in bucket["ages_s"])
    is_brokers = name in BROKERS_BUCKETS
    lasting = [age for age in value_ages if not is_brokers or age > BROKER_LIFE_S]
    yield from grown(f"values in the bucket {name}", first["values"], len(lasting))
    if old := [age for age in marker_ages if age > (BROKER_LIFE_S if is_brokers else MARKER_LIFE_S)]:
        yield f"the bucket {name} has {len(old)} markers of deletions, up to {max(old) / 60:.0f} minutes old"


def lasting_leaks(first, now):
    """Of what a kill does not reset, so any reading can be held against the first."""
    for name, count in now["objects"].items():
        yield from grown(name, first["objects"][name], count)
    for table, count in now["rows"].items():
        bucket = ROWS_OF_BUCKETS.get(table)
        yield from grown(
            f"rows of {table}", now["buckets"][bucket]["values"] if bucket else first["rows"][table], count
        )
    for name, process in now["processes"].items():
        before = first["processes"][name]["descriptors"]
        # The bus opens a bucket's files at their first use.
        spare = DESCRIPTORS_SPARE * (len(now["buckets"]) if name == "nats-server" else 1)
        yield from grown(f"descriptors of {name}", before, process["descriptors"], spare)
    # Stores have slack: a block of the bus's goes only with its last record.
    kept = {
        "nats": 3 * sum(b["bytes"] for b in now["buckets"].values()),
        "broker": 3 * now["buckets"]["broker"]["bytes"],
    }
    for name, used in now["disk"].items():
        yield from grown(f"bytes on disk of {name}", first["disk"][name], used, DISK_SPARE[name] + kept.get(name, 0))
    for name, bucket in now["buckets"].items():
        yield from bucket_leaks(name, first["buckets"][name], bucket, now["rest_s"])


def watched(stretch):
    """Yields the name and both readings of each process that was not to be killed."""
    for name, after in stretch["after"]["processes"].items():
        if name.removesuffix(" (root)") not in stretch["victims"]:
            yield name, stretch["before"]["processes"][name], after


def memory_leaks(stretch):
    for name, before, after in watched(stretch):
        if before["pid"] != after["pid"]:
            yield f"{name} did not live through the stretch"
        spares = dict(PROCESS_SPARE)
        if name == "berth-vmm-worker":
            spares["heap"] += min(PAGE_CACHE, after["database"])
        if name == "nats-server":
            spares = {"resident": BUS_SPARE + BUS_MEMORY_PER_RECORD * kept_records(stretch["after"])}
        for measure in spares.keys() & after.keys():
            yield from grown(f"{measure} of {name}", before[measure], after[measure], spares[measure])


def leaks(record):
    return [
        f"stretch {number}: {leak}"
        for number, stretch in enumerate(record["stretches"], 1)
        for leak in (*lasting_leaks(record["first"], stretch["after"]), *memory_leaks(stretch))
    ]
