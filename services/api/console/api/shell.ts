// A shell in a sandbox, over a session's WebSocket. When the socket breaks it takes another, and neither loses nor
// repeats a byte in either direction.

import type { ClientFrame, Session, StreamEvent, TerminalSize } from "schemas";
import { fromBase64, toBase64 } from "./bytes";
import { call } from "./client";
import { currentKey } from "./key";

const RETRY_MS = 1000;
const INPUT_FRAME_BYTES = 65536;
/** A browser reads a socket however far behind the screen is, so beyond this the socket is dropped for a moment. */
const UNDRAWN_MAX_BYTES = 4 << 20;
const SIGHUP = 1;
const LOGIN = ["sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"];

export interface Screen {
  write(bytes: Uint8Array, done: () => void): void;
  connected(isConnected: boolean): void;
  ended(reason: string): void;
}

export class Shell {
  private readonly inputId = Array.from(crypto.getRandomValues(new Uint8Array(16)), (n) => (n % 16).toString(16));
  private readonly unaccepted: Uint8Array[] = [];
  private acceptedBytes = 0;
  private undrawnBytes = 0;
  private lastEventId?: number;
  private socket?: WebSocket;
  private seq = 0;
  private isAttached = false;
  private hasEnded = false;

  /** It takes input at once, and sends it when the shell has started. */
  constructor(sandboxId: string, private size: TerminalSize, private readonly screen: Screen) {
    const body = { command: LOGIN, size, env: { TERM: "xterm-256color" } };
    call<Session>("POST", `/sandboxes/${sandboxId}/terminal-sessions`, { body }).then(
      (session) => this.connect(session.id),
      (error: Error) => this.end(`No shell could start: ${error.message}.`),
    );
  }

  type(bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length; start += INPUT_FRAME_BYTES) {
      const piece = bytes.subarray(start, start + INPUT_FRAME_BYTES);
      this.unaccepted.push(piece);
      this.sendInput(piece);
    }
  }

  resize(size: TerminalSize): void {
    this.size = size;
    this.send({ type: "resize", ...size });
  }

  /** Closing the socket alone would leave the shell running. */
  hangUp(): void {
    this.hasEnded = true;
    this.sendHangUp();
  }

  private sendHangUp(): void {
    this.send({ type: "signal", seq: ++this.seq, signal: SIGHUP });
    this.send({ type: "close" });
  }

  private send(frame: ClientFrame): void {
    if (this.isAttached) this.socket?.send(JSON.stringify(frame));
  }

  private sendInput(bytes: Uint8Array): void {
    this.send({ type: "input", seq: ++this.seq, data_base64: toBase64(bytes) });
  }

  private connect(sessionId: string): void {
    if (this.hasEnded) return;
    const url = new URL(`/v1/sessions/${sessionId}/attach`, location.origin.replace("http", "ws"));
    url.searchParams.set("input_id", this.inputId.join(""));
    url.searchParams.set("input_offset", String(this.acceptedBytes));
    if (this.lastEventId !== undefined) url.searchParams.set("last_event_id", String(this.lastEventId));

    const socket = this.socket = new WebSocket(url);
    // The key, since the session's token lasts only minutes.
    socket.onopen = () => socket.send(JSON.stringify({ type: "attach", token: currentKey() }));
    socket.onmessage = (message) => this.receive(JSON.parse(message.data));
    socket.onclose = () => {
      this.isAttached = false;
      if (this.hasEnded) return;
      this.screen.connected(false);
      setTimeout(() => this.connect(sessionId), RETRY_MS);
    };
  }

  private receive(event: StreamEvent): void {
    this.lastEventId = event.id ?? this.lastEventId;
    switch (event.type) {
      case "attached":
        return this.resume();
      case "stdout":
      case "stderr":
        return this.draw(fromBase64(event.data_base64 ?? ""));
      case "input_accepted":
        this.acceptedBytes += this.unaccepted.shift()?.length ?? 0;
        return;
      case "process_exited":
        return this.end(`The shell exited with status ${event.exit_code}.`);
      case "closed":
        return this.end("The session was closed, as a rollback or a stop does.");
      case "error":
        return event.retryable ? undefined : this.end(`The shell was lost: ${event.message}.`);
    }
  }

  private resume(): void {
    this.isAttached = true;
    if (this.hasEnded) return this.sendHangUp();
    this.resize(this.size);
    this.unaccepted.forEach((bytes) => this.sendInput(bytes));
    this.screen.connected(true);
  }

  private draw(bytes: Uint8Array): void {
    if (this.hasEnded) return;
    this.undrawnBytes += bytes.length;
    this.screen.write(bytes, () => this.undrawnBytes -= bytes.length);
    if (this.undrawnBytes > UNDRAWN_MAX_BYTES) this.socket?.close();
  }

  private end(reason: string): void {
    if (!this.hasEnded) this.screen.ended(reason);
    this.hasEnded = true;
    this.socket?.close();
  }
}
