// One sandbox: its heading, and the tab that the address names.

import type { Sandbox } from "schemas";
import { find } from "../api/client";
import { badge, row, sandboxUrl } from "../ui/controls";
import { type Child, fill, h, visible } from "../ui/dom";
import { nameOf } from "../ui/format";
import { live } from "../ui/live";
import { redraw } from "../ui/redraw";
import { actionButtons } from "./actions";
import { activityTab } from "./activity";
import { filesTab } from "./files";
import { networkTab } from "./network";
import { overviewTab } from "./overview";
import { snapshotsTab } from "./snapshots";
import { terminalTab } from "./terminal";

const PERIOD_MS = 2000;

/** A tab's work ends with its signal. */
type Tab = (id: string, signal: AbortSignal) => Child[];

function headingOf(id: string, sandbox: Sandbox | null): HTMLElement {
  const title = row(h("h1", "", nameOf(sandbox ?? { id })), badge(sandbox?.state ?? "deleted"));
  const summary = sandbox
    ? h("p", "mono", id)
    : h("p", "", "It is gone, or was never yours. A sandbox's snapshots and logs outlive it.");
  return h("header", "heading", h("div", "", title, summary), sandbox && row(...actionButtons(sandbox)));
}

export function sandboxPage(id: string, signal: AbortSignal): Child[] {
  const tabs: [name: string, title: string, tab: Tab][] = [
    ["", "Overview", overviewTab],
    // The shell lasts as long as the page, whichever tab is in view.
    ["terminal", "Terminal", terminalTab(id, signal)],
    ["files", "Files", filesTab],
    ["snapshots", "Snapshots and forks", snapshotsTab],
    ["network", "Network", networkTab],
    ["activity", "Activity", activityTab],
  ];
  const links = tabs.map(([name, title]) => h("a", { href: sandboxUrl(id, name) }, title));
  const head = h("div", "");
  const content = h("div", "");
  let tabLife = new AbortController();

  function showTab(): void {
    const index = Math.max(0, links.findIndex((link) => link.hash === location.hash));
    links.forEach((link, other) => link.setAttribute("aria-current", other === index ? "page" : "false"));
    tabLife.abort();
    tabLife = new AbortController();
    fill(content, ...tabs[index]?.[2](id, tabLife.signal) ?? []);
  }

  const { status } = live(signal, PERIOD_MS, () => find<Sandbox>(`/sandboxes/${id}`), (sandbox) => {
    document.title = `${visible(nameOf(sandbox ?? { id }))} · Berth`;
    redraw(head, [headingOf(id, sandbox)]);
  });
  addEventListener("hashchange", showTab, { signal });
  signal.addEventListener("abort", () => tabLife.abort());
  showTab();
  return [status, head, h("nav", { class: "tabs", "aria-label": "Sandbox" }, ...links), content];
}
