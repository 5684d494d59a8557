// The tenant's secrets. The API never returns a value.

import type { Secret } from "schemas";
import { change } from "../api/client";
import { button, card, code, heading, row, when } from "../ui/controls";
import { ask, field } from "../ui/dialog";
import { type Child, h } from "../ui/dom";
import { list } from "../ui/list";
import { empty } from "../ui/notice";

function valueField(): HTMLElement {
  return field("Value", { name: "value", type: "password", required: true }, "It cannot be read back.");
}

function askToAdd(): void {
  ask({
    title: "New secret",
    fields: [field("Name", { name: "name", required: true }), valueField()],
    verb: "Store",
    act: (answers) => change("POST", "/secrets", { body: { name: answers("name"), value: answers("value") } }),
  });
}

function askToRotate(secret: Secret): void {
  ask({
    title: `Rotate ${secret.name}`,
    text: "Every request from now on gets the new value.",
    fields: [valueField()],
    verb: "Rotate",
    act: (answers) => change("PUT", `/secrets/${secret.id}`, { body: { value: answers("value") } }),
  });
}

function askToDelete(secret: Secret): void {
  ask({
    title: `Delete ${secret.name}?`,
    text: "Every sandbox that was granted it loses it at once.",
    verb: "Delete",
    isDangerous: true,
    act: () => change("DELETE", `/secrets/${secret.id}`),
  });
}

function actions(secret: Secret): HTMLElement {
  return row(
    secret.type === "value" && button("Rotate", () => askToRotate(secret), "quiet"),
    button("Delete", () => askToDelete(secret), "quiet danger"),
  );
}

export function secretsPage(signal: AbortSignal): Child[] {
  const secrets = list<Secret>(signal, {
    path: "/secrets",
    keyOf: (secret) => secret.id,
    columns: [
      { title: "Secret", cell: (secret) => secret.name, look: "wide strong" },
      { title: "Type", cell: (secret) => secret.type },
      { title: "Version", cell: (secret) => String(secret.version), look: "number" },
      { title: "Updated", cell: (secret) => when(secret.updated_at) },
      { title: "", cell: actions },
    ],
    whenEmpty: () =>
      empty("No secrets yet", "Store a token with New secret, and sandboxes can use it without seeing it."),
  });
  return [
    heading(
      "Secrets",
      "Added to requests on their way out, so that no sandbox holds one.",
      button("New secret", askToAdd, "primary"),
    ),
    card(secrets.element),
    h(
      "p",
      "hint",
      "Grant one to a sandbox with ",
      code("berth create --secret"),
      " or ",
      code("berth policy set"),
      ".",
    ),
  ];
}
