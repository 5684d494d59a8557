// Quantities, times and names, as people read them.

import type { Resources } from "schemas";

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const TIME_UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]] as const;

export function number(value: number): string {
  return value.toLocaleString("en", { maximumFractionDigits: value < 1 ? 3 : value < 100 ? 1 : 0 });
}

export function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${number(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

export function mebibytes(count: number | null): string {
  return size((count ?? 0) * 2 ** 20);
}

export function machine(resources: Resources): string {
  return `${resources.vcpu} vCPU · ${mebibytes(resources.memory_mib)}`;
}

export function age(time: string): string {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const unit = TIME_UNITS.find(([, length]) => seconds >= length);
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / unit[1]), unit[0]) : "just now";
}

/** The API gives a duration in seconds, as "21600s". */
export function duration(text: string): string {
  const seconds = Number(text.slice(0, -1));
  const unit = text.endsWith("s") && TIME_UNITS.find(([, length]) => seconds % length === 0);
  return unit ? (seconds / unit[1]).toLocaleString("en", { style: "unit", unit: unit[0], unitDisplay: "long" }) : text;
}

export function clock(time: string): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, {
    dateStyle: isToday ? undefined : "medium",
    timeStyle: "medium",
    hour12: false,
  });
}

/** The last group, by which people tell IDs apart. The command line takes it too. */
export function shortId(id: string): string {
  return id.slice(-12);
}

export function nameOf(thing: { id: string; name?: string | null; label?: string | null }): string {
  return thing.name || thing.label || shortId(thing.id);
}
