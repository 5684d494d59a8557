// Makes elements. A string only ever becomes a text node or an attribute's value, so no one's text can be markup.

export type Child = Node | string | null | undefined | false;

/** A string stands for the class. */
type Attributes = string | Record<string, string | number | boolean | undefined>;

/** Controls, and the marks that reorder the text around them. */
const UNSEEN = /[\p{Cc}\p{Bidi_Control}]/gu;

/** Spells out what would be unseen, as the command line does. */
export function visible(text: string, kept = ""): string {
  return text.replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0).toString(16);
    if (kept.includes(character)) return character;
    return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
  });
}

export function nodesOf(children: Child[]): Node[] {
  return children.flatMap((child) => !child ? [] : typeof child === "string" ? new Text(visible(child)) : child);
}

function furnish<Made extends Element>(element: Made, attributes: Attributes, children: Child[]): Made {
  const entries = Object.entries(typeof attributes === "string" ? { class: attributes || undefined } : attributes);
  for (const [name, value] of entries) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : visible(`${value}`));
  }
  element.append(...nodesOf(children));
  return element;
}

export function h<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes: Attributes, ...children: Child[]) {
  return furnish(document.createElement(tag), attributes, children);
}

export function svg<Tag extends keyof SVGElementTagNameMap>(tag: Tag, attributes: Attributes, ...children: Child[]) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...nodesOf(children));
}
