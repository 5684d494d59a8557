// What can be done to a sandbox and its snapshots.

import type { Sandbox, SandboxState, Snapshot } from "schemas";
import { change, operate } from "../api/client";
import { button, sandboxUrl } from "../ui/controls";
import { ask, choice, field } from "../ui/dialog";
import { nameOf } from "../ui/format";
import { toast } from "../ui/notice";

const IN_MEMORY: SandboxState[] = ["running", "paused", "suspended"];

function askToSnapshot(sandbox: Sandbox): void {
  const full = IN_MEMORY.includes(sandbox.state) && { full: "Memory and disk" };
  ask({
    title: `Snapshot ${nameOf(sandbox)}`,
    fields: [
      field("Label", { name: "label", placeholder: "Optional" }),
      choice("Keep", "type", { ...full, disk: "Disk only" }),
    ],
    verb: "Take snapshot",
    act: async (answers) => {
      const body = { label: answers("label") || undefined, snapshot_type: answers("type") };
      await change("POST", `/sandboxes/${sandbox.id}/snapshots`, { body });
      location.hash = sandboxUrl(sandbox.id, "snapshots");
    },
  });
}

function askToFork(sandbox: Sandbox): void {
  ask({
    title: `Fork ${nameOf(sandbox)}`,
    text: "Each copy has its files, its running processes and its network policy.",
    fields: [field("Copies", { name: "count", type: "number", value: 1, min: 1, max: 100, required: true })],
    verb: "Fork",
    act: async (answers) => {
      await change("POST", `/sandboxes/${sandbox.id}:fork`, { body: { count: Number(answers("count")) } });
      location.hash = sandboxUrl(sandbox.id, "snapshots");
    },
  });
}

function askToStop(sandbox: Sandbox): void {
  ask({
    title: `Stop ${nameOf(sandbox)}?`,
    text: "Its processes end and its memory is lost. The disk is kept.",
    verb: "Stop",
    isDangerous: true,
    act: () => operate("POST", `/sandboxes/${sandbox.id}:stop`),
  });
}

function askToDelete(sandbox: Sandbox): void {
  ask({
    title: `Delete ${nameOf(sandbox)}?`,
    text: "Its disk and memory go for good. Its forks, the snapshots that you took and its audit log stay.",
    verb: "Delete",
    isDangerous: true,
    act: async () => {
      await operate("DELETE", `/sandboxes/${sandbox.id}`);
      location.hash = "#/sandboxes";
    },
  });
}

export function askToRollBack(sandbox: Sandbox, snapshot: Snapshot): void {
  ask({
    title: `Roll ${nameOf(sandbox)} back to ${nameOf(snapshot)}?`,
    text: "All that it has done since is lost, unless a later snapshot has it. Its network policy stays as it is now.",
    verb: "Roll back",
    isDangerous: true,
    act: async () => {
      await operate("POST", `/sandboxes/${sandbox.id}:rollback`, { snapshot_name: snapshot.id, auto_restart: true });
      toast(`Rolled ${nameOf(sandbox)} back to ${nameOf(snapshot)}.`);
    },
  });
}

export function askToDeleteSnapshot(snapshot: Snapshot): void {
  ask({
    title: `Delete the snapshot ${nameOf(snapshot)}?`,
    text: "Sandboxes that were made from it are not harmed.",
    verb: "Delete",
    isDangerous: true,
    act: () => change("DELETE", `/snapshots/${snapshot.id}`),
  });
}

/** Those that its state allows. */
export function actionButtons(sandbox: Sandbox): (HTMLElement | false)[] {
  const is = (...states: SandboxState[]) => states.includes(sandbox.state);
  const act = (label: string) =>
    button(label, () => operate("POST", `/sandboxes/${sandbox.id}:${label.toLowerCase()}`));
  return [
    is(...IN_MEMORY, "stopped") && button("Snapshot", () => askToSnapshot(sandbox), "primary"),
    is(...IN_MEMORY) && button("Fork", () => askToFork(sandbox)),
    is("running") && act("Suspend"),
    is("paused", "suspended") && act("Wake"),
    is("stopped") && act("Start"),
    is(...IN_MEMORY) && button("Stop", () => askToStop(sandbox)),
    button("Delete", () => askToDelete(sandbox), "danger"),
  ];
}
