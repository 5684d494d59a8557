// Parts of a page that are fetched: once, or again and again.

import { changes } from "../api/client";
import { button } from "./controls";
import { type Child, fill, h } from "./dom";
import { failure, waiting } from "./notice";
import { redraw } from "./redraw";

export interface Live {
  /** Says that it is loading or has failed, and is otherwise empty. */
  status: HTMLElement;
  refresh: () => Promise<void>;
}

/** Loads and draws until the signal: each period while the tab is in view, and whenever the console changes something. */
export function live<Value>(
  signal: AbortSignal,
  periodMs: number,
  load: () => Promise<Value>,
  draw: (value: Value) => void,
): Live {
  const status = h("div", "", waiting());
  let latest = 0;
  let timer = 0;

  async function refresh(): Promise<void> {
    const turn = ++latest;
    const isWanted = () => turn === latest && !signal.aborted;
    clearTimeout(timer);
    try {
      const value = await load();
      if (!isWanted()) return;
      fill(status);
      draw(value);
    } catch (error) {
      if (isWanted()) redraw(status, [failure(error, button("Try again", refresh))]);
    }
    if (isWanted()) timer = setTimeout(() => document.hidden || signal.aborted || refresh(), periodMs);
  }

  changes.addEventListener("change", refresh, { signal });
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return { status, refresh };
}

/** An element that gets its content when that has been made. */
export function later(make: () => Promise<Child[]>, meanwhile?: string): HTMLElement {
  const element = h("div", "");
  function load(): void {
    fill(element, waiting(meanwhile));
    make().then((made) => fill(element, ...made), (error) => fill(element, failure(error, button("Try again", load))));
  }
  load();
  return element;
}
