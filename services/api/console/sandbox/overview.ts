// A sandbox's CPU and memory as they change, and what it is made of. Nothing here wakes it.

import type { Sandbox, Stats } from "schemas";
import { get } from "../api/client";
import { lineChart } from "../ui/chart";
import { card, cardHead, code, row, sandboxLink, when } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { duration, machine, mebibytes, shortId, size } from "../ui/format";
import { live } from "../ui/live";
import { redraw } from "../ui/redraw";

const PERIOD_MS = 1000;
const SAMPLES = 60;

interface Sample {
  sandbox: Sandbox;
  stats: Stats;
  atMs: number;
}

async function takeSample(id: string): Promise<Sample> {
  const [sandbox, stats] = await Promise.all([get<Sandbox>(`/sandboxes/${id}`), get<Stats>(`/sandboxes/${id}/stats`)]);
  return { sandbox, stats, atMs: performance.now() };
}

/** Of all its vCPUs. The counter starts again with each new VM. */
function cpuShare(before: Sample, now: Sample): number {
  const usedMs = Math.max(0, now.stats.cpu_usage_usec - before.stats.cpu_usage_usec) / 1000;
  return Math.min(1, usedMs / (now.atMs - before.atMs) / (now.sandbox.allocated.vcpu ?? 1));
}

function chartCard(title: string, figure: string, top: string, values: number[]): HTMLElement {
  const axes = { title: `${title}: ${figure}`, top, first: "a minute ago", last: "now" };
  return card(cardHead(title, h("strong", "figure", figure)), lineChart(axes, values, SAMPLES));
}

function factsOf({ sandbox, stats }: Sample): HTMLElement[] {
  const metadata = Object.entries(sandbox.metadata).map((entry) => code(entry.join("=")));
  const facts: [string, Child][] = [
    ["Template", sandbox.template],
    ["Size", `${machine(sandbox.allocated)} · ${mebibytes(sandbox.allocated.disk_mib)} disk`],
    ["Host", [sandbox.host, sandbox.driver, sandbox.accel].filter(Boolean).join(" · ")],
    ["Created", when(sandbox.created_at)],
    ["Processes", String(stats.pids_current)],
    ["Network", `${size(stats.network_tx_bytes)} sent · ${size(stats.network_rx_bytes)} received`],
    [
      "When idle",
      sandbox.idle_timeout ? `${sandbox.idle_action} after ${duration(sandbox.idle_timeout)}` : "Keeps running",
    ],
    ["Rolling snapshots", sandbox.rolling_snapshots ? "On" : "Off"],
    ["Forked from", sandbox.parent_id && sandboxLink({ id: sandbox.parent_id })],
    ["From the snapshot", sandbox.snapshot_id && code(shortId(sandbox.snapshot_id))],
    ["Last recovery", sandbox.recovery?.message],
    ["Failure", sandbox.state === "failed" && sandbox.conditions.map(({ message }) => message).join(" ")],
    ["Metadata", metadata.length > 0 && row(...metadata)],
  ];
  return facts.filter(([, value]) => value).map(([name, value]) => h("div", "", h("dt", "", name), h("dd", "", value)));
}

export function overviewTab(id: string, signal: AbortSignal): Child[] {
  const charts = h("div", "pairs");
  const facts = h("dl", "facts");
  const details = h("div", { hidden: true }, charts, card(cardHead("Details"), facts));
  let cpu: number[] = [];
  let memory: number[] = [];
  let last: Sample | undefined;

  const { status } = live(signal, PERIOD_MS, () => takeSample(id), (sample) => {
    const { stats, sandbox } = sample;
    if (last) cpu = [...cpu, cpuShare(last, sample)].slice(-SAMPLES);
    memory = [...memory, stats.memory_current / (stats.memory_max || 1)].slice(-SAMPLES);
    last = sample;
    details.hidden = false;
    redraw(charts, [
      chartCard("CPU", `${Math.round(100 * (cpu.at(-1) ?? 0))}%`, `${sandbox.allocated.vcpu} vCPU`, cpu),
      chartCard("Memory", size(stats.memory_current), mebibytes(sandbox.allocated.memory_mib), memory),
    ]);
    redraw(facts, factsOf(sample));
  });
  return [status, details];
}
