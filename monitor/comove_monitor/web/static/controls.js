// The tabs, and the selectors whose `name` is a parameter of the state.

import { selectElement, setChildren, setOptions } from "./dom.js";
import { formatBlocks } from "./formatting.js";
import { CHOICES, createLink, setState } from "./state.js";

const VIEW_LABELS = {
  overview: "Overview",
  structure: "Structure",
  symbols: "Symbols",
  portfolio: "Portfolio",
  alerts: "Alerts",
  record: "Track record",
  rules: "Rules",
  health: "Health",
};
// The option that represents a time which overrides the selector.
const CUSTOM = "custom";
const OVERRIDES = { range: ["from", "to"], lag: ["since"] };

function buildOptions(status) {
  const windows = CHOICES.window.map((name) => [
    name,
    `Last ${formatBlocks(status.windows[name])}`,
  ]);
  const listCounts = (name, format) =>
    CHOICES[name].toSorted((a, b) => a - b).map((count) => [count, format(formatBlocks(count))]);
  return {
    series: Object.entries({
      readings: "Readings",
      scores: "Detector scores",
      indicators: "Indicators",
    }),
    matrix: Object.entries({ agreement: "Sign agreement", pearson: "Pearson" }),
    values: Object.entries({ level: "Level", change: "Change" }),
    rank: Object.entries({
      size: "Largest moves",
      gain: "Gains",
      loss: "Losses",
      volatility: "Most volatile",
    }),
    window: windows,
    molecules: windows,
    range: listCounts("range", String),
    step: listCounts("step", (blocks) => `By ${blocks}`),
    lag: listCounts("lag", (blocks) => `${blocks} earlier`),
    span: listCounts("span", (blocks) => `Over ${blocks}`),
  };
}

export function renderControls({ state, status }) {
  const links = CHOICES.view.map((view) => {
    const changes = { view, alert: null, symbol: null, search: null };
    return createLink(changes, { "aria-current": String(view === state.view) }, VIEW_LABELS[view]);
  });
  setChildren(selectElement("#views"), links);
  for (const [name, options] of Object.entries(buildOptions(status))) {
    const isOverridden = OVERRIDES[name]?.some((override) => state[override]);
    if (isOverridden) options.push([CUSTOM, name === "range" ? "Zoomed" : "A fixed time"]);
    for (const select of document.querySelectorAll(`select[name=${name}]`)) {
      setOptions(select, options, isOverridden ? CUSTOM : state[name]);
    }
  }
}

export function initializeControls() {
  addEventListener("change", ({ target }) => {
    if (!target.matches("select[name]")) return;
    const overrides = Object.hasOwn(OVERRIDES, target.name) ? OVERRIDES[target.name] : [];
    if (overrides.length && target.value === CUSTOM) return;
    const resets = Object.fromEntries(overrides.map((name) => [name, null]));
    setState({ [target.name]: target.value, ...resets });
  });
}
