// The templates that sandboxes start from.

import type { Template } from "schemas";
import { askToCreate } from "../sandbox/create";
import { button, card, code, heading, row, when } from "../ui/controls";
import { type Child, h } from "../ui/dom";
import { size } from "../ui/format";
import { list } from "../ui/list";
import { empty } from "../ui/notice";

function nameCell({ name, description }: Template): HTMLElement {
  return h("div", "named", h("strong", "", name), description && h("small", "", description));
}

export function templatesPage(signal: AbortSignal): Child[] {
  const templates = list<Template>(signal, {
    path: "/templates",
    keyOf: (template) => template.name,
    columns: [
      { title: "Template", cell: nameCell, look: "wide" },
      { title: "Tags", cell: ({ variants }) => row(...variants.map(({ reference }) => code(reference))) },
      { title: "Image", cell: ({ variants: [first] }) => first && size(first.artifact_size_bytes), look: "number" },
      { title: "Updated", cell: (template) => when(template.updated_at) },
      { title: "", cell: (template) => button("New sandbox", () => askToCreate(template.name), "quiet") },
    ],
    whenEmpty: () => empty("No templates", "No host is ready to offer one. Check with ", code("berth status"), "."),
  });
  return [
    heading("Templates", "A disk, and the memory of a machine that has booted from it."),
    card(templates.element),
    h("p", "hint", "Build your own from a Dockerfile with ", code("berth template build"), "."),
  ];
}
