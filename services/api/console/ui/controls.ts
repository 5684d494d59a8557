// The small parts that every page is made of.

import { type Child, h } from "./dom";
import { age, nameOf } from "./format";
import { toastFailure } from "./notice";

const TONES: Record<string, string> = {
  running: "good",
  ready: "good",
  allowed: "good",
  added: "good",
  failed: "bad",
  lost: "bad",
  refused: "bad",
  removed: "bad",
  paused: "calm",
  suspended: "calm",
  stopped: "",
  deleted: "",
};

/** Runs the work unless the control is busy already. It is not disabled meanwhile, for that would take its focus. */
export async function whileBusy(control: HTMLElement, work: () => unknown, fail = toastFailure): Promise<void> {
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await work();
  } catch (error) {
    fail(error);
  } finally {
    control.removeAttribute("aria-busy");
  }
}

export function button(label: Child, work: () => unknown, look = "", description?: string): HTMLButtonElement {
  const element = h("button", { type: "button", class: look, "aria-label": description }, label);
  element.onclick = () => whileBusy(element, work);
  return element;
}

export function checkbox(label: string, toggle: (isOn: boolean) => void): HTMLElement {
  const input = h("input", { type: "checkbox" });
  input.onchange = () => toggle(input.checked);
  return h("label", "check", input, label);
}

/** A state that is not listed is one that is passing. */
export function badge(state: string): HTMLElement {
  return h("span", `badge ${TONES[state] ?? "busy"}`, state);
}

export function code(text: string): HTMLElement {
  return h("code", "", text);
}

export function when(time: string): HTMLElement {
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, age(time));
}

export function sandboxUrl(id: string, tab = ""): string {
  return `#/sandboxes/${id}${tab && `/${tab}`}`;
}

export function sandboxLink(sandbox: { id: string; name?: string | null }, tab = ""): HTMLElement {
  return h("a", { href: sandboxUrl(sandbox.id, tab), class: sandbox.name ? "" : "mono" }, nameOf(sandbox));
}

export function row(...children: Child[]): HTMLElement {
  return h("div", "row", ...children);
}

export function heading(title: string, summary: string, ...actions: Child[]): HTMLElement {
  return h("header", "heading", h("div", "", h("h1", "", title), h("p", "", summary)), row(...actions));
}

export function cardHead(title: Child, ...actions: Child[]): HTMLElement {
  return h("header", "", h("h2", "", title), row(...actions));
}

export function card(...children: Child[]): HTMLElement {
  return h("section", "card", ...children);
}
