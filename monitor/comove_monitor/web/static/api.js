// Requests to the monitor. URLs are relative, so a proxy may serve the page under any path.

const DEFAULT_TIMEOUT_SECONDS = 330;

const sharedResponses = new Map();
let abortController = new AbortController();

/** An error response. `message` is the response body. */
export class ResponseError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Resolve `path` against the page's URL without its credentials, which `fetch` would reject. */
export const resolveUrl = (path) => new URL(path, location.origin + location.pathname);

/** Return the URL of an endpoint. Null and undefined values of `query` are omitted. */
export function buildApiUrl(path, query) {
  const entries = Object.entries(query).filter(([, value]) => value != null);
  return resolveUrl(`api/${path}?${new URLSearchParams(entries)}`).href;
}

export async function fetchJson(path, query = {}, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS) {
  const timeout = AbortSignal.timeout(1000 * timeoutSeconds);
  const signal = AbortSignal.any([timeout, abortController.signal]);
  const response = await fetch(buildApiUrl(path, query), { signal });
  if (response.ok) return response.json();
  // A proxy's error page is HTML.
  const isText = response.headers.get("Content-Type")?.startsWith("text/plain");
  const message = isText ? (await response.text()).trim() : `HTTP ${response.status}`;
  throw new ResponseError(message, response.status);
}

/** Like `fetchJson`, but callers share one response until `clearSharedResponses`. */
export function fetchSharedJson(path, query) {
  const url = buildApiUrl(path, query);
  if (!sharedResponses.has(url)) sharedResponses.set(url, fetchJson(path, query));
  return sharedResponses.get(url);
}

export const clearSharedResponses = () => sharedResponses.clear();

/** Abort all requests, so that none that began before an outage delays the recovery. */
export function abortRequests() {
  abortController.abort();
  abortController = new AbortController();
  clearSharedResponses();
}
