// The dialogs that make a sandbox.

import type { CreateSandboxRequest, Snapshot, Template } from "schemas";
import { get, operate, type Page } from "../api/client";
import { sandboxUrl } from "../ui/controls";
import { type Answers, ask, field } from "../ui/dialog";
import { h } from "../ui/dom";
import { nameOf } from "../ui/format";
import { allowing, parseDestination } from "./policy";

function nameField(): HTMLElement {
  return field("Name", { name: "name", placeholder: "Optional" });
}

function hostsField(): HTMLElement {
  return field(
    "Allowed hosts",
    { name: "hosts", placeholder: "example.com, *.example.org" },
    "With none, it reaches nothing.",
  );
}

async function create(answers: Answers, request: CreateSandboxRequest, tab = ""): Promise<void> {
  const hosts = answers("hosts").split(/[\s,]+/).filter(Boolean).map(parseDestination);
  const policy = hosts.length > 0 ? allowing(null, hosts) : undefined;
  const id = await operate("POST", "/sandboxes", {
    ...request,
    name: answers("name") || undefined,
    network_policy: policy,
  });
  location.hash = sandboxUrl(id, tab);
}

export async function askToCreate(template = "base"): Promise<void> {
  const known = await get<Page<Template>>("/templates");
  ask({
    title: "New sandbox",
    fields: [
      nameField(),
      field("Template", { name: "template", value: template, list: "templates", required: true }),
      h("datalist", { id: "templates" }, ...known.data.map(({ name }) => h("option", { value: name }))),
      h(
        "div",
        "pairs",
        field("vCPUs", { name: "vcpu", type: "number", min: 1, placeholder: "Default" }),
        field("Memory in MiB", { name: "memory", type: "number", min: 128, placeholder: "Default" }),
      ),
      hostsField(),
    ],
    verb: "Create",
    act: (answers) => {
      const resources = {
        vcpu: Number(answers("vcpu")) || undefined,
        memory_mib: Number(answers("memory")) || undefined,
      };
      return create(answers, { template: answers("template"), resources });
    },
  });
}

export function askToCreateFrom(snapshot: Snapshot): void {
  const kept = snapshot.snapshot_type === "full" ? "files and running processes" : "files";
  ask({
    title: `New sandbox from ${nameOf(snapshot)}`,
    text: `It starts with the snapshot's ${kept}. A snapshot holds no network policy.`,
    fields: [nameField(), hostsField()],
    verb: "Create",
    act: (answers) => create(answers, { snapshot_id: snapshot.id }, "snapshots"),
  });
}
