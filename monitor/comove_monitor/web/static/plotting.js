// Load Plotly on demand, and render plots in the page's colour scheme, with zoom.

import { resolveUrl } from "./api.js";
import { createElement } from "./dom.js";

const PLOTLY_CONFIG = {
  displayModeBar: false,
  doubleClick: false,
  scrollZoom: true,
  showTips: false,
};
// Plotly reports a wheel zoom only after the wheel has stopped.
const WHEEL_SETTLE_MS = 400;
const GESTURE_POLL_INTERVAL_MS = 50;
// The CSS property that replaces each colour of the server's figures.
const COLOR_PROPERTIES = new Map([
  ["#1c2430", "text"],
  ["#8a93a0", "muted"],
  ["#2767b0", "blue"],
  ["#c8402f", "red"],
  ["#5c1209", "deep-red"],
  ["#edf0f4", "grid"],
  ["#d3d7de", "border"],
  ["white", "surface"],
  ["rgba(255,255,255,0.8)", "surface"],
]);

export const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");
const touchQuery = matchMedia("(pointer: coarse)");

let plotlyPromise;
let isDragging = false;
let lastWheelTime = 0;

export const getColor = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Return a value that changes whenever plots must be redrawn with the same data. */
export const getAppearance = () => [darkSchemeQuery.matches, document.body.clientWidth];

// Plotly interprets HTML tags and entities in a label.
export const escapeLabel = (label) => label.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Load Plotly asynchronously: it is large, and the headline must not wait for it. */
export function loadPlotly() {
  plotlyPromise ??= new Promise((onload, onerror) => {
    const script = createElement("script", { src: resolveUrl("static/plotly.min.js") });
    document.head.append(Object.assign(script, { onload, onerror }));
  }).catch(() => {
    plotlyPromise = undefined;
    throw new Error("Plotly did not load");
  });
  return plotlyPromise;
}

/** Return a copy of a part of a server's figure, in the colours of the current scheme. */
export function applyColorScheme(value, key = "") {
  if (typeof value === "string") {
    return /color/.test(key) && COLOR_PROPERTIES.has(value)
      ? getColor(COLOR_PROPERTIES.get(value))
      : value;
  }
  if (Array.isArray(value)) return value.map((item) => applyColorScheme(item, key));
  if (value === null || typeof value !== "object") return value;
  const entries = Object.entries(value).map(([name, item]) => [name, applyColorScheme(item, name)]);
  return Object.fromEntries(entries);
}

/** Resolve once no zoom gesture is in progress, because a redraw would cancel it. */
export async function waitForGestureEnd() {
  while (isDragging || Date.now() - lastWheelTime < WHEEL_SETTLE_MS) {
    await new Promise((resolve) => setTimeout(resolve, GESTURE_POLL_INTERVAL_MS));
  }
}

/**
 * Render a figure. The user's zoom persists while `layout.uirevision` is unchanged.
 * `listeners` maps the names of Plotly's events to their handlers.
 */
export async function renderPlot(target, { data, layout }, label, listeners = {}) {
  target.style.height = `${layout.height}px`;
  target.classList.add("rendered");
  Object.assign(target, { role: "img", ariaLabel: label });
  const [text, surface] = ["text", "surface"].map(getColor);
  const style = {
    width: target.clientWidth || undefined,
    paper_bgcolor: surface,
    plot_bgcolor: surface,
    font: { family: "system-ui, sans-serif", size: 11, color: text },
    hoverlabel: { bgcolor: surface, bordercolor: getColor("muted"), font: { color: text } },
    // On a touch screen, a drag scrolls the page.
    dragmode: touchQuery.matches ? false : "zoom",
  };
  await Plotly.react(target, data, { ...layout, ...style }, PLOTLY_CONFIG);
  for (const [name, listener] of Object.entries(listeners)) {
    target.removeAllListeners?.(name);
    target.on?.(name, listener);
  }
}

export function clearPlot(target) {
  globalThis.Plotly?.purge(target);
  target.style.height = "";
  target.classList.remove("rendered");
  Object.assign(target, { role: null, ariaLabel: null });
}

export function initializeGestures() {
  const isOnPlot = ({ target }) => Boolean(target.closest?.(".plot"));
  const filterWheel = (event) => {
    if (!isOnPlot(event)) return;
    // Without Ctrl, the wheel scrolls the page. A pinch on a touchpad also sets `ctrlKey`.
    if (event.ctrlKey || event.metaKey) lastWheelTime = Date.now();
    else event.stopPropagation();
  };
  addEventListener("wheel", filterWheel, { capture: true, passive: true });
  addEventListener("pointerdown", (event) => (isDragging = isOnPlot(event) && !event.button), true);
  for (const name of ["pointerup", "pointercancel", "blur"]) {
    addEventListener(name, () => (isDragging = false));
  }
}
