// What the console says when something has happened, has failed, or is not there.

import { ApiError } from "../api/client";
import { type Child, h } from "./dom";

const SHOWN_MS = 5000;

const ADVICE: Record<number, string> = {
  0: "Check that it is up, with “berth status”.",
  503: "Try again in a moment.",
};

export const toasts = h("div", { class: "toasts", role: "status" });

export function explain(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  const advice = error instanceof ApiError ? ADVICE[error.status] : undefined;
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}. ${advice ?? ""}`.trim();
}

export function toast(text: string): void {
  const note = toasts.appendChild(h("p", "toast", text));
  setTimeout(() => note.remove(), SHOWN_MS);
}

/** It stays until it is dismissed. */
export function toastFailure(error: unknown): void {
  const dismiss = h("button", { type: "button", class: "quiet" }, "Dismiss");
  const note = toasts.appendChild(
    h("p", { class: "toast failed", role: "alert" }, h("span", "", explain(error)), dismiss),
  );
  dismiss.onclick = () => note.remove();
}

export function failure(error: unknown, ...remedy: Child[]): HTMLElement {
  return h("p", { class: "failure", role: "alert" }, h("span", "", explain(error)), ...remedy);
}

export function empty(title: string, ...advice: Child[]): HTMLElement {
  return h("div", "empty", h("h3", "", title), h("p", "", ...advice));
}

export function waiting(text = "Loading…"): HTMLElement {
  return h("p", { class: "waiting", role: "status" }, text);
}
