// Synchronize one section of the page with the state: load, render, and retry after errors.

import { ResponseError } from "./api.js";
import { selectElement, setChildren } from "./dom.js";
import { clearPlot } from "./plotting.js";

const RETRY_DELAY_MS = 2000;
const UNREACHABLE_MESSAGE = "This loads as soon as the monitor responds.";

/** A failure that is shown verbatim, and that a retry would repeat. */
export class NotFoundError extends Error {}

/** Request a render of the page with the latest status. */
export const requestRender = () => dispatchEvent(new Event("invalidate"));

/**
 * Create a function that updates `element` from a context, while `element` is not hidden.
 *
 * Three functions of the context determine when to call `load` again:
 * - `getQuery`: the values of the controls. On a change, the old content is removed at once.
 * - `getPosition`: the selected times. On a change, the old content is dimmed while loading.
 * - `getVersion`: the live data. A change reloads at most once per `minIntervalMs`.
 *
 * `render` returns the children of `.content`. `clear` removes anything else that it rendered.
 */
export function createSection(element, options) {
  const { getQuery = () => null, load, render, clear, minIntervalMs = 0 } = options;
  const { getPosition = ({ time }) => time } = options;
  const { getVersion = ({ time, status }) => time ?? status.time } = options;
  const [message, content, plot] = [".message", ".content", ".plot"].map((selector) =>
    selectElement(selector, element),
  );
  let query, position, version, pendingRequest;
  let nextLoadTime = 0;

  function showMessage(text) {
    element.removeAttribute("aria-busy");
    setChildren(message, text);
    if (content) setChildren(content);
    if (plot) clearPlot(plot);
    clear?.();
  }

  async function loadAndRender(context, newVersion) {
    const request = (pendingRequest = { position });
    try {
      const data = await load(context);
      if (request !== pendingRequest) return;
      const children = await render(data, context);
      if (request !== pendingRequest) return;
      setChildren(message);
      if (content) setChildren(content, children);
      if (request.position === position) {
        element.removeAttribute("aria-busy");
        [version, nextLoadTime] = [newVersion, Date.now() + minIntervalMs];
      }
    } catch (error) {
      if (request !== pendingRequest) return;
      const hasUserMessage = error instanceof ResponseError || error instanceof NotFoundError;
      showMessage(hasUserMessage ? error.message : `This could not be loaded (${error.message}).`);
      if (request.position === position) {
        const isPermanent = error instanceof NotFoundError || error.status < 500;
        [version, nextLoadTime] = [
          isPermanent ? newVersion : undefined,
          Date.now() + RETRY_DELAY_MS,
        ];
      }
    }
    pendingRequest = undefined;
    if (request.position !== position) requestRender();
  }

  return (context) => {
    if (element.hidden) return;
    const newQuery = JSON.stringify([context.market, getQuery(context)]);
    const newPosition = JSON.stringify([getPosition(context)]);
    if (newQuery !== query) {
      pendingRequest = undefined;
      showMessage("Loading…");
    }
    if (newQuery !== query || newPosition !== position) {
      [query, position, version, nextLoadTime] = [newQuery, newPosition, undefined, 0];
      element.setAttribute("aria-busy", "true");
    }
    if (!context.isReachable) {
      [pendingRequest, nextLoadTime] = [undefined, 0];
      if (version === undefined) showMessage(UNREACHABLE_MESSAGE);
      return;
    }
    const newVersion = JSON.stringify([getVersion(context)]);
    if (pendingRequest || newVersion === version || Date.now() < nextLoadTime) return;
    if (message.textContent === UNREACHABLE_MESSAGE) setChildren(message, "Loading…");
    loadAndRender(context, newVersion);
  };
}
