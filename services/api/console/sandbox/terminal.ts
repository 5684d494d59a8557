// The terminal. It is drawn on a canvas, because xterm.js's other renderer writes styles that our policy forbids.

import { Terminal } from "xterm";
import { CanvasAddon } from "xterm-addon-canvas";
import { FitAddon } from "xterm-addon-fit";
import { Shell } from "../api/shell";
import { button, checkbox, row } from "../ui/controls";
import { type Child, fill, h } from "../ui/dom";

const OPTIONS = {
  fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
  fontSize: 14,
  lineHeight: 1.2,
  scrollback: 5000,
  theme: { background: "#0c1117", foreground: "#d9e0e8", cursor: "#2dd4bf", blue: "#6ca8f7", green: "#56d38a" },
  // A link that a program prints can hide where it leads.
  linkHandler: { activate: () => {} },
};

function openTerminal(id: string, screen: HTMLElement, bar: HTMLElement, signal: AbortSignal): Terminal {
  const terminal = new Terminal(OPTIONS);
  const canvas = new CanvasAddon();
  const fit = new FitAddon();
  const resizes = new ResizeObserver(() => screen.isConnected && fit.fit());
  const status = h("span", { role: "status" });
  const reader = checkbox("Screen reader", (isOn) => terminal.options.screenReaderMode = isOn);
  let shell: Shell | undefined;

  function start(): void {
    fill(status, "Starting a shell…");
    terminal.reset();
    terminal.focus();
    shell = new Shell(id, { cols: terminal.cols, rows: terminal.rows }, {
      write: (bytes, done) => terminal.write(bytes, done),
      connected: (isConnected) => fill(status, isConnected ? "Connected" : "Connecting again…"),
      ended: (reason) => fill(status, row(reason, button("New shell", start))),
    });
  }

  terminal.loadAddon(canvas);
  terminal.loadAddon(fit);
  terminal.open(screen);
  fit.fit();
  resizes.observe(screen);
  terminal.onData((text) => shell?.type(new TextEncoder().encode(text)));
  terminal.onBinary((text) => shell?.type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
  terminal.onResize(({ cols, rows }) => shell?.resize({ cols, rows }));
  // Tab belongs to the shell, so the keyboard needs another way out.
  terminal.attachCustomKeyEventHandler((event) => {
    const leaves = event.ctrlKey && event.shiftKey && event.key === "ArrowUp";
    if (leaves) reader.focus();
    return !leaves;
  });

  addEventListener("pagehide", () => shell?.hangUp(), { signal });
  signal.addEventListener("abort", () => {
    shell?.hangUp();
    resizes.disconnect();
    // The addon hands back to the other renderer, which must not be on the page, and which needs the terminal until
    // the browser has been idle.
    screen.remove();
    canvas.dispose();
    (globalThis.requestIdleCallback ?? setTimeout)(() => terminal.dispose());
  });
  fill(bar, status, row(h("span", "", h("kbd", "", "Ctrl+Shift+↑"), " leaves the terminal"), reader));
  start();
  return terminal;
}

/** The shell starts when the tab is first shown, and ends with the signal. */
export function terminalTab(id: string, signal: AbortSignal): () => Child[] {
  const bar = h("header", "");
  const screen = h("div", "screen");
  const element = h("section", "card terminal-card", bar, screen);
  let terminal: Terminal | undefined;
  return () => {
    // It can be measured only once it is on the page.
    queueMicrotask(() => (terminal ??= openTerminal(id, screen, bar, signal)).focus());
    return [element];
  };
}
