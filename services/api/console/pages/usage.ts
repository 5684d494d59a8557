// What the tenant has used, and its quotas.

import type { Tenant, UsageRows } from "schemas";
import { get } from "../api/client";
import { barChart } from "../ui/chart";
import { card, cardHead, heading } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { mebibytes, number, size } from "../ui/format";
import { later } from "../ui/live";

type Day = UsageRows["data"][number];

const DAYS = 30;
const DAY_MS = 86_400_000;

const MEASURES: { title: string; of: (day: Day) => number; text: (amount: number) => string }[] = [
  { title: "CPU", of: (day) => day.vcpu_seconds, text: (seconds) => `${number(seconds / 3600)} vCPU-hours` },
  { title: "Memory", of: (day) => day.memory_gib_seconds, text: (seconds) => `${number(seconds / 3600)} GiB-hours` },
  { title: "Storage", of: (day) => day.storage_gib_seconds, text: (seconds) => `${number(seconds / 3600)} GiB-hours` },
  { title: "Sent", of: (day) => day.sent_bytes, text: size },
];

const QUOTAS = [
  ["Sandboxes", "sandboxes", number],
  ["vCPUs", "vcpu", number],
  ["Memory", "memory_mib", mebibytes],
  ["Storage", "storage_mib", mebibytes],
] as const;

function measureCard({ title, of, text }: typeof MEASURES[number], dates: string[], days: Day[]): HTMLElement {
  const amounts = dates.map((date) => days.filter((day) => day.start.startsWith(date)).map(of)[0] ?? 0);
  const top = Math.max(...amounts);
  const bars = amounts.map((amount, index) => ({
    fraction: top && amount / top,
    title: `${dates[index]}: ${text(amount)}`,
  }));
  return card(
    cardHead(title, h("strong", "figure", text(amounts.reduce((sum, amount) => sum + amount)))),
    barChart({ title: `${title} by day`, top: text(top), first: dates[0] ?? "", last: "today" }, bars),
  );
}

function quotaCard({ quota, held }: Tenant): HTMLElement {
  const facts = QUOTAS.map(([title, name, text]) => {
    const limit = quota[name];
    const value = held?.[name] ?? 0;
    const meter = !!limit && h("meter", { value, max: limit, "aria-label": title });
    return h(
      "div",
      "",
      h("dt", "", title),
      h("dd", "", limit ? `${text(value)} of ${text(limit)}` : "No limit", meter),
    );
  });
  return card(cardHead("Quotas"), h("dl", "facts", ...facts));
}

export function usagePage(): Child[] {
  const dates = Array.from(
    { length: DAYS },
    (_, index) => new Date(Date.now() - (DAYS - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const content = later(async () => {
    const [usage, tenant] = await Promise.all([
      get<UsageRows>("/usage", { from: dates[0], step: "day" }),
      get<Tenant>("/tenant"),
    ]);
    return [
      h("div", "pairs", ...MEASURES.map((measure) => measureCard(measure, dates, usage.data))),
      quotaCard(tenant),
    ];
  });
  return [heading("Usage", `The last ${DAYS} days, in UTC. Figures are up to a minute behind.`), content];
}
