// Calls to the public API. Paths are relative, so the page also works under a proxy's prefix.

const STORED_KEY = "nearfar-key";
const PATIENCE_MS = 60_000;
const IDS_A_CALL = 500;
const UNREACHABLE = "The server did not answer. Check that “nearfar serve” is running, then try again.";
const WRONG_KEY = "That key is unknown or revoked. Paste a live one, or make one with “nearfar keys create”.";

// Its message is one line that says what to do. `status` is absent when nothing answered.
export class Problem extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(STORED_KEY) !== null;
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);

export function useKey(key) {
  // A header cannot carry anything else, and fetch would report that as a network failure.
  if (!/^[!-~]+$/.test(key)) throw new Problem(WRONG_KEY, 401);
  sessionStorage.setItem(STORED_KEY, key);
}

export async function call(method, path, { body, query, signal } = {}) {
  const key = sessionStorage.getItem(STORED_KEY);
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const timeout = AbortSignal.timeout(PATIENCE_MS);
  let response, answer;
  try {
    response = await fetch(query ? `${path}?${new URLSearchParams(query)}` : path, {
      method,
      headers,
      body: JSON.stringify(body),
      cache: "no-store",
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    // A proxy's own error page is not JSON, and means the same as no answer.
    answer = await response.json();
  } catch {
    signal?.throwIfAborted();
    throw new Problem(UNREACHABLE);
  }
  if (response.ok) return answer;
  if (response.status === 401) throw new Problem(key ? WRONG_KEY : "", 401);
  throw new Problem(answer.detail ?? UNREACHABLE, response.status);
}

export async function namespacesFrom(prefix, limit, signal) {
  return (await call("GET", "namespaces", { query: { prefix, limit }, signal })).namespaces;
}

// Those that are gone are left out.
export async function memories(namespace, ids, signal) {
  const found = [];
  for (let at = 0; at < ids.length; at += IDS_A_CALL) {
    const body = { namespace, ids: ids.slice(at, at + IDS_A_CALL) };
    found.push(...(await call("POST", "memories/get", { body, signal })).memories);
  }
  return found;
}
