// Brings a part of the page up to date, and leaves alone what has not changed: its focus, selection and scrolling.

const FOCUSABLE = "a, button";

/** What each element looked like when it was drawn. */
const looks = new WeakMap<Element, string>();

function focusablesOf(element: Element): Element[] {
  return [element, ...element.querySelectorAll(FOCUSABLE)];
}

/** If the focus is in an element that has changed, it goes to the new one with the same `data-key`. */
export function redraw(parent: Element, wanted: Element[]): void {
  const focused = document.activeElement;
  const holder = [...parent.children].find((child) => child.contains(focused));
  const stale = new Map([...parent.children].map((child) => [looks.get(child), child]));
  const drawn = wanted.map((element) => {
    const look = element.outerHTML;
    const kept = stale.get(look) ?? element;
    stale.delete(look);
    looks.set(kept, look);
    return kept;
  });

  for (const child of [...parent.children]) if (!drawn.includes(child)) child.remove();
  drawn.forEach((element, index) => {
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
  });

  if (!holder || !focused || focused === document.activeElement) return;
  const heir = drawn.find((element) => element.getAttribute("data-key") === holder.getAttribute("data-key"));
  const successor = heir && focusablesOf(heir)[focusablesOf(holder).indexOf(focused)];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}
