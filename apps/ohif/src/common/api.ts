// Calls to the server, typed by its own models. A failure is an Error that a person can read.

import type { Routes } from './schema';

const PATIENCE_MS = 120_000;
/** The patience for what measures a whole study. */
export const HOUR_MS = 3_600_000;

type Query = Record<string, string | number | boolean | null | undefined>;
type Body<R extends keyof Routes> = Routes[R] extends { body: infer B } ? B : undefined;

export class Failure extends Error {
  /** Null if no reply came. */
  readonly status: number | null;
  readonly reply: unknown;

  constructor(message: string, status: number | null = null, reply: unknown = null) {
    super(message);
    this.status = status;
    this.reply = reply;
  }
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
export const statusOf = (error: unknown) => (error instanceof Failure ? error.status : null);

export function url(path: string, query: Query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return search.size ? `${path}?${search}` : path;
}

/** A request that MONAI Label's protocol defines, or one whose body is a form. An upload may take any time. */
export async function send(method: string, address: string, body?: object, patienceMs = PATIENCE_MS): Promise<unknown> {
  const isForm = body instanceof FormData || body instanceof URLSearchParams;
  const lost = (error: Error): never => {
    throw new Failure(error.name === 'TimeoutError' ? 'The server does not answer.' : 'The server cannot be reached.');
  };
  const response = await fetch(address, {
    method,
    headers: body && !isForm ? { 'Content-Type': 'application/json' } : {},
    body: isForm ? body : JSON.stringify(body),
    signal: body instanceof FormData ? null : AbortSignal.timeout(patienceMs),
  }).catch(lost);
  const text = await response.text().catch(lost);
  const isJson = response.headers.get('Content-Type') === 'application/json';
  const reply = isJson ? JSON.parse(text) : null;
  if (response.ok && isJson) return reply;
  throw new Failure(reply?.detail ?? `The server answered ${response.status}.`, response.status, reply);
}

export function call<R extends keyof Routes>(route: R, query: Routes[R]['query'], body?: Body<R>, patienceMs?: number) {
  const [method, template] = route.split(' ');
  const rest: Query = { ...query };
  const path = template.replace(/{(\w+)}/g, (_, name: string) => {
    const value = String(rest[name]);
    delete rest[name];
    return value;
  });
  return send(method, url(path, rest), body as object | undefined, patienceMs) as Promise<Routes[R]['reply']>;
}

export const BASE = '/ohif/';

export const editorUrl = (scan: string) => url(`${BASE}label`, { scan });
