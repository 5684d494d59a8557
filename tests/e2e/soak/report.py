"""A soak's figures, for a person."""

from .verdict import KIB, watched


def counts(tally):
    return ", ".join(f"{name} {count:,}" for name, count in sorted(tally.items(), key=lambda item: -item[1])) or "none"


def change(before, after, unit=1):
    return f"{before // unit:,} -> {after // unit:,}"


def table(heading, rows):
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (heading, *rows))


def memory_table(stretches):
    rows = [
        (
            name,
            str(number),
            change(stretch["before"]["lifecycles"], stretch["after"]["lifecycles"]),
            change(before["heap"], after["heap"], KIB) if "heap" in after else "",
            change(before["resident"], after["resident"], KIB),
            change(before["threads"], after["threads"]),
        )
        for number, stretch in enumerate(stretches, 1)
        for name, before, after in watched(stretch)
    ]
    return table(("Not killed", "Stretch", "Lifecycles", "Heap, KiB", "Resident, KiB", "Threads"), sorted(rows))


def lasting_table(first, last):
    rows = [(name, change(first["objects"][name], count)) for name, count in last["objects"].items()]
    for name, process in last["processes"].items():
        rows.append((f"descriptors of {name}", change(first["processes"][name]["descriptors"], process["descriptors"])))
    rows += [(f"KiB on disk: {name}", change(first["disk"][name], used, KIB)) for name, used in last["disk"].items()]
    rows += [(f"rows of {name}", change(first["rows"][name], count)) for name, count in last["rows"].items() if count]
    return table(("At rest", "First -> last"), rows)


def bucket_table(buckets):
    rows = [
        (name, f"{b['values']:,}", f"{b.get('markers', 0):,}", f"{b['life_s'] / 3600:g} h" if b["life_s"] else "")
        for name, b in buckets.items()
        if b["bytes"]
    ]
    return table(("Kept on the bus", "Values", "Markers", "Expire after"), rows)


def render(record):
    last = record["stretches"][-1]["after"]
    summary = (
        f"Seed {record['seed']}, {record['seconds']:,} s\n"
        f"Done: {counts(record['done'])}\n"
        f"Kills: {counts(record['kills'])}\n"
        f"Asked again: {counts(record['repeats'])}"
    )
    tables = memory_table(record["stretches"]), lasting_table(record["first"], last), bucket_table(last["buckets"])
    return "\n\n".join(("", summary, *tables, "")).removeprefix("\n")
