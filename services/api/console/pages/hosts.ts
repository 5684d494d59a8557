// The hosts, for an operator.

import type { Host } from "schemas";
import { change } from "../api/client";
import { badge, button, card, code, heading } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { mebibytes } from "../ui/format";
import { list } from "../ui/list";
import { empty } from "../ui/notice";

function nameCell({ name, labels }: Host): HTMLElement {
  const text = Object.entries(labels).map((label) => label.join("=")).join(", ");
  return h("div", "named", h("strong", "", name), text && h("small", "", text));
}

function memoryCell(host: Host): HTMLElement {
  const value = host.memory_total_mib - host.memory_free_mib;
  const meter = h("meter", { value, max: host.memory_total_mib, "aria-label": "Memory in use" });
  return h("div", "", `${mebibytes(value)} of ${mebibytes(host.memory_total_mib)}`, meter);
}

function cordonButton(host: Host): Child {
  const [label, action] = host.state === "cordoned" ? ["Uncordon", "uncordon"] : ["Cordon", "cordon"];
  return host.state !== "lost" && button(label, () => change("POST", `/hosts/${host.name}:${action}`), "quiet");
}

export function hostsPage(signal: AbortSignal): Child[] {
  const hosts = list<Host>(signal, {
    path: "/hosts",
    keyOf: (host) => host.name,
    columns: [
      { title: "Host", cell: nameCell, look: "wide" },
      { title: "State", cell: (host) => badge(host.state) },
      { title: "Driver", cell: (host) => `${host.driver} · ${host.accel}` },
      { title: "Memory", cell: memoryCell },
      { title: "vCPUs", cell: (host) => String(host.vcpu_used), look: "number" },
      { title: "VMs", cell: (host) => `${host.sandboxes_live} of ${host.sandboxes_max}`, look: "number" },
      { title: "", cell: cordonButton },
    ],
    whenEmpty: () =>
      empty("No hosts", "Start one with ", code("berth up"), ", or add one with ", code("berth host join"), "."),
  });
  return [
    heading("Hosts", "The machines that run sandboxes. Only an operator's key can see them."),
    card(hosts.element),
    h("p", "hint", "A cordoned host gets no new sandboxes. ", code("berth host drain"), " moves its own to others."),
  ];
}
