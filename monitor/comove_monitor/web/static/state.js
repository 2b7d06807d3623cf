// The view's state, which is stored in the URL's fragment so that it can be reloaded and shared.

import { createElement } from "./dom.js";

/** The valid values of each enumerated parameter. The first is the default. */
export const CHOICES = {
  view: ["overview", "structure", "symbols", "portfolio", "alerts", "record", "rules", "health"],
  series: ["readings", "scores", "indicators"],
  range: ["300", "24", "72", "2000", "20000", "100000"],
  step: ["1", "6", "24"],
  window: ["short", "long"],
  // A short window is too noisy to find many atoms.
  molecules: ["long", "short"],
  lag: ["24", "1", "6", "72", "480"],
  matrix: ["agreement", "pearson"],
  values: ["level", "change"],
  rank: ["size", "gain", "loss", "volatility"],
  span: ["24", "1", "6", "72", "480"],
};
const TIME_NAMES = ["time", "since", "order", "from", "to"];
const TIME_PATTERN = /^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?Z)?$/;

const readParameters = () => new URLSearchParams(location.hash.slice(1));

/** Return the parameters with their defaults, and an `error` message if one is invalid. */
export function getState() {
  const state = { ...Object.fromEntries(readParameters()), error: null };
  // Links in alert messages have no `view`.
  if (state.alert) state.view = "alerts";
  for (const [name, choices] of Object.entries(CHOICES)) {
    state[name] ??= choices[0];
    if (!choices.includes(state[name])) {
      state.error = `The address has ${name}=${state[name]}, which is not one of ${choices.join(", ")}.`;
    }
  }
  for (const name of TIME_NAMES.filter((name) => name in state)) {
    if (TIME_PATTERN.test(state[name]) && Date.parse(state[name]) >= Date.parse("0001-01-01")) {
      state[name] = toTimestamp(state[name]);
    } else {
      state.error = `The address has ${name}=${state[name]}, which is not a time such as 2024-08-05T06:00Z.`;
    }
  }
  return state;
}

export const toTimestamp = (time) => new Date(time).toISOString().replace(".000Z", "Z");

/** Return the current fragment with `changes` applied. A null value removes its parameter. */
function buildFragment(changes) {
  const parameters = readParameters();
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "" || value === CHOICES[name]?.[0]) parameters.delete(name);
    else parameters.set(name, value);
  }
  // An empty fragment would scroll to the top.
  return `#${parameters.toString().replaceAll("%3A", ":") || "view=overview"}`;
}

/** Apply `changes`. With `replace`, the browser's history gets no new entry. */
export function setState(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", buildFragment(changes));
  dispatchEvent(new Event("hashchange"));
}

/** Create a link that applies `changes` to the state at the time of the click. */
export function createLink(changes, attributes, ...children) {
  const target = { href: buildFragment(changes), "data-changes": JSON.stringify(changes) };
  return createElement("a", { ...target, ...attributes }, children);
}

export function updateLinks() {
  for (const link of document.querySelectorAll("a[data-changes]")) {
    link.setAttribute("href", buildFragment(JSON.parse(link.dataset.changes)));
  }
}
