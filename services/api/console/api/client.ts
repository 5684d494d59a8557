// Calls to the public API.

import type { Accepted, Error as ErrorBody, Operation } from "schemas";
import { currentKey, signOut } from "./key";

/** `status` is 0 if no answer came. */
export class ApiError extends Error {
  constructor(readonly status: number, message: string) {
    super(message);
  }
}

export interface Page<Item> {
  data: Item[];
  next_cursor: string | null;
}

export type Query = Record<string, string | number | null | undefined>;

export interface Options {
  query?: Query;
  body?: object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** In place of the tab's own. */
  key?: string;
}

/** Gets a "change" event whenever this console has changed something. */
export const changes = new EventTarget();

function urlOf(path: string, query: Query = {}): URL {
  const url = new URL(`/v1${path}`, location.href);
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  url.search = pairs.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&");
  return url;
}

/** Returns a successful response, or throws an ApiError. */
export async function send(method: string, path: string, options: Options = {}): Promise<Response> {
  const { body, signal } = options;
  const key = options.key ?? currentKey();
  const headers = new Headers(options.headers);
  if (key) headers.set("Authorization", `Bearer ${key}`);
  if (body && !(body instanceof Blob)) headers.set("Content-Type", "application/json");

  const request: RequestInit = { method, headers, signal, cache: "no-store", credentials: "omit" };
  if (body) request.body = body instanceof Blob ? body : JSON.stringify(body);
  const response = await fetch(urlOf(path, options.query), request).catch(() => {
    throw new ApiError(0, "Berth does not answer");
  });
  if (response.ok) return response;

  if (response.status === 401 && options.key === undefined) signOut();
  const refusal: Partial<ErrorBody> = await response.json().catch(() => ({}));
  throw new ApiError(response.status, refusal.message ?? `the server answered ${response.status}`);
}

export async function call<Reply>(method: string, path: string, options?: Options): Promise<Reply> {
  const response = await send(method, path, options);
  return response.status === 204 ? undefined as Reply : response.json();
}

export function get<Reply>(path: string, query?: Query): Promise<Reply> {
  return call("GET", path, { query });
}

/** For what may be gone. */
export function find<Reply>(path: string): Promise<Reply | null> {
  return get<Reply>(path).catch((error) => {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  });
}

/** A call after which the page's live parts are read again. */
export async function change<Reply>(method: string, path: string, options?: Options): Promise<Reply> {
  try {
    return await call(method, path, options);
  } finally {
    changes.dispatchEvent(new Event("change"));
  }
}

/** Starts an operation on a sandbox and waits for its end. Returns the sandbox's ID. */
export async function operate(method: string, path: string, body?: object): Promise<string> {
  const query = { wait: "true" };
  const accepted = await change<Accepted>(method, path, { body, query });
  let operation = accepted.operation;
  while (!operation?.completed_at) operation = await get<Operation>(`/operations/${accepted.operation_id}`, query);
  if (operation.state !== "succeeded") throw new Error(operation.terminal_error?.message ?? operation.state);
  return accepted.sandbox_id;
}
