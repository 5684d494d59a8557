// What a sandbox may reach, and what it has tried to.

import type { AuditRecord, Destination, NetworkPolicy } from "schemas";
import { change, find } from "../api/client";
import { badge, button, card, cardHead, checkbox } from "../ui/controls";
import { ask, field } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { live } from "../ui/live";
import { empty, toast } from "../ui/notice";
import { redraw } from "../ui/redraw";
import { auditTable } from "./log";
import { allowanceFor, allowing, allows, describe, parseDestination, without } from "./policy";

const PERIOD_MS = 5000;

/** A policy is replaced whole, so each edit waits for the one before, and starts from what the server has by then. */
let edits: Promise<unknown> = Promise.resolve();

function edit(path: string, revise: (policy: NetworkPolicy | null) => NetworkPolicy): Promise<unknown> {
  const run = async () => change("PUT", path, { body: revise(await find(path)) });
  return edits = edits.then(run, run);
}

async function allow(path: string, entry: Destination): Promise<void> {
  await edit(path, (policy) => allowing(policy, [entry]));
  toast(`Allowed ${describe(entry)}.`);
}

function askToAllow(path: string): void {
  ask({
    title: "Allow a host",
    fields: [
      field("Host", { name: "host", required: true }, "Such as example.com, *.example.org or db.example.com:5432."),
    ],
    verb: "Allow",
    act: (answers) => allow(path, parseDestination(answers("host").trim())),
  });
}

function policyChips(path: string, policy: NetworkPolicy | null): HTMLElement[] {
  const { default_action, allow = [], deny = [] } = policy?.egress ?? {};
  const remove = (entry: Destination) =>
    button("×", () => edit(path, (now) => without(now, entry)), "quiet", `Remove ${describe(entry)}`);
  const rest = default_action === "allow"
    ? "All else is allowed."
    : allow.length > 0
    ? "All else is refused."
    : "It reaches nothing.";
  return [
    ...allow.map((entry) => h("span", "chip good", describe(entry), remove(entry))),
    ...deny.map((entry) => h("span", "chip bad", `never ${describe(entry)}`)),
    ...(policy?.credentials ?? []).map((grant) => h("span", "chip calm", `secret ${grant.secret} → ${grant.host}`)),
    h("span", "hint", rest),
  ];
}

function targetCell({ kind, host, port, method, path, secret, summary, count }: AuditRecord): HTMLElement {
  const place = summary ? `${count} more` : `${host ?? ""}${port ? `:${port}` : ""}`;
  const detail = kind === "dns"
    ? "DNS"
    : [method, path, secret && `with the secret ${secret}`].filter(Boolean).join(" ");
  return h("div", "named", h("strong", "", place), detail && h("small", "mono", detail));
}

export function networkTab(id: string, signal: AbortSignal): Child[] {
  const path = `/sandboxes/${id}/network-policy`;
  const chips = h("div", "chips");
  let policy: NetworkPolicy | null = null;
  let showsDns = false;

  function allowCell(record: AuditRecord): Child {
    const entry = allowanceFor(record);
    if (!entry) return null;
    if (allows(policy, entry)) return h("span", "hint", "Allowed since");
    return button("Allow", () => allow(path, entry), "", `Allow ${describe(entry)}`);
  }

  const log = auditTable(id, signal, {
    shows: ({ kind }) => kind === "egress" || kind === "credential" || (showsDns && kind === "dns"),
    columns: [
      { title: "Verdict", cell: (record) => badge(record.verdict === "allow" ? "allowed" : "refused") },
      { title: "To", cell: targetCell, look: "wide" },
      { title: "Why", cell: (record) => record.reason, look: "wide" },
      { title: "", cell: allowCell },
    ],
    whenEmpty: empty("No connections yet", "Each one appears here as it is tried, and a refused host can be allowed."),
  });
  const { status } = live(signal, PERIOD_MS, () => find<NetworkPolicy>(path), (found) => {
    policy = found;
    redraw(chips, policyChips(path, policy));
    log.draw();
  });
  const dns = checkbox("Show DNS", (isOn) => {
    showsDns = isOn;
    log.draw();
  });
  return [
    card(cardHead("Policy", button("Add a host", () => askToAllow(path))), status, chips),
    card(cardHead("Live log", dns), log.element),
  ];
}
