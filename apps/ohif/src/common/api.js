// Calls to the server. A failure is an Error whose message a person can read.

export const url = (path, query = {}) =>
  `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value != null))}`;

export async function call(method, path, query, body) {
  const isJson = body?.constructor === Object;
  const type = isJson ? 'application/json' : ArrayBuffer.isView(body) && 'application/octet-stream';
  const response = await fetch(url(path, query), {
    method,
    headers: type ? { 'Content-Type': type } : {},
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => {
    throw new Error('The server cannot be reached.');
  });
  const reply = await response.json().catch(() => null);
  if (!response.ok) {
    const message = reply?.detail ?? `The server answered ${response.status}.`;
    throw Object.assign(new Error(message), { status: response.status });
  }
  return reply;
}

/** Lease the scan most worth correcting: {id, reason}, with no id if none is left. */
export const nextScan = after => call('POST', '/api/next', { after });

export const editorUrl = scan => url('/ohif/label', { scan });
