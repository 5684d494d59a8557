// Forms, on a page or in a dialog.

import { button, row, whileBusy } from "./controls";
import { type Child, fill, h } from "./dom";
import { failure } from "./notice";

/** Gives what was entered in the field of that name. */
export type Answers = (name: string) => string;

interface Question {
  title: string;
  text?: string;
  fields?: Child[];
  verb: string;
  isDangerous?: boolean;
  act: (answers: Answers) => Promise<unknown>;
}

export function field(
  label: string,
  attributes: Record<string, string | number | boolean>,
  hint?: string,
): HTMLElement {
  const input = h("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  return h("div", "field", h("label", "", h("span", "", label), input), hint && h("small", "", hint));
}

/** The options map each value to its text. */
export function select(attributes: Record<string, string>, options: Record<string, string>): HTMLSelectElement {
  return h("select", attributes, ...Object.entries(options).map(([value, text]) => h("option", { value }, text)));
}

export function choice(label: string, name: string, options: Record<string, string>): HTMLElement {
  return h("div", "field", h("label", "", h("span", "", label), select({ name }, options)));
}

/** A failure is shown in the form, which keeps what was entered. */
export function form(verb: HTMLButtonElement, act: Question["act"], fields: Child[], ...others: Child[]) {
  const problem = h("div", "");
  const element = h("form", "", ...fields, problem, row(...others, verb));
  element.onsubmit = (event) => {
    event.preventDefault();
    const data = new FormData(element);
    fill(problem);
    whileBusy(verb, () => act((name) => String(data.get(name) ?? "")), (error) => fill(problem, failure(error)));
  };
  return element;
}

export function ask({ title, text, fields = [], verb, isDangerous, act }: Question): void {
  const dialog = h("dialog", { "aria-label": title }, h("h2", "", title), text && h("p", "", text));
  const cancel = button("Cancel", () => dialog.close());
  const confirm = h("button", isDangerous ? "primary danger" : "primary", verb);
  dialog.append(form(confirm, (answers) => act(answers).then(() => dialog.close()), fields, cancel));
  dialog.onclose = () => dialog.remove();
  document.body.appendChild(dialog).showModal();
}
