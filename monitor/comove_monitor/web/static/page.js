// Poll /api/status, and pass the state and the selected market's status to each section.

import {
  createAlertDetailsUpdater,
  createAlertListUpdater,
  createRecentAlertsUpdater,
  getSelectedEpisode,
} from "./alerts.js";
import { abortRequests, clearSharedResponses, fetchJson } from "./api.js";
import { createChangesUpdater } from "./changes.js";
import { initializeControls, renderControls } from "./controls.js";
import { selectElement } from "./dom.js";
import { createHeatMapUpdater, createMoleculesUpdater, createSpectrumUpdater } from "./figures.js";
import { initializeGlossary } from "./glossary.js";
import {
  renderAddressError,
  renderHeadline,
  renderMarketLinks,
  renderUnreachable,
} from "./headline.js";
import { renderHealth } from "./health.js";
import { createTimeSelectionUpdater } from "./time_selection.js";
import { darkSchemeQuery, initializeGestures } from "./plotting.js";
import { createPortfolioUpdater } from "./portfolio.js";
import { renderRules } from "./rules.js";
import { getState, updateLinks } from "./state.js";
import { createSymbolUpdater } from "./symbol.js";
import { createClustersUpdater, createMoversUpdater } from "./symbols.js";
import { createTilesUpdater } from "./tiles.js";
import { createTimelineUpdater } from "./timeline.js";
import { createTrackRecordUpdater } from "./track_record.js";

const POLL_INTERVAL_MS = 1000;
const HIDDEN_POLL_INTERVAL_MS = 15000;
const MAX_STATUS_AGE_MS = 6 * HIDDEN_POLL_INTERVAL_MS;
const PREPARE_INTERVAL_MS = 60000;
const TIMEOUT_SECONDS = 5;

const updaters = [
  renderControls,
  createTimeSelectionUpdater(),
  createTilesUpdater(),
  createAlertDetailsUpdater(),
  createAlertListUpdater(),
  createRecentAlertsUpdater(),
  createHeatMapUpdater(),
  createSpectrumUpdater(),
  createMoleculesUpdater(),
  createChangesUpdater(),
  createTimelineUpdater(),
  createMoversUpdater(),
  createClustersUpdater(),
  createSymbolUpdater(),
  createPortfolioUpdater(),
  createTrackRecordUpdater(),
  renderRules,
  renderHealth,
];
const prepareTimes = new Map();

let statuses = [];
// Why the monitor is unreachable, or null while it responds.
let failureReason = null;
let lastResponseTime = null;
let lastRequestId = 0;
let timer, revealedSelection;

/**
 * Build the sections' render context. `time` is the selected time, or undefined while live.
 * `view` is the tab, or "alert" or "symbol" if one is selected in its tab.
 */
function createContext(state, status) {
  const { market } = status;
  const view = state.alert
    ? "alert"
    : state.view === "symbols" && state.symbol
      ? "symbol"
      : state.view;
  const episode = getSelectedEpisode(market, state.alert);
  const time = view === "rules" ? undefined : (state.time ?? episode?.since);
  return {
    state,
    status,
    market,
    view,
    episode,
    time,
    isDaily: status.block === "1d",
    isReachable: !failureReason,
  };
}

/** Show the elements of the context's view, or none if there is no context. */
function showView(context) {
  document.body.dataset.view = context?.view ?? "";
  selectElement("#views").hidden = selectElement("#search").hidden = !context;
  // Until the selected alert has loaded, its time is unknown.
  const isWaiting = context?.view === "alert" && !context.episode;
  for (const element of document.querySelectorAll("[data-views]")) {
    const isInView = element.dataset.views.split(" ").includes(context?.view);
    element.hidden = !isInView || (isWaiting && !element.matches("#alert, #alerts"));
  }
}

/** Scroll to a newly selected alert or symbol, and focus it unless its link is still visible. */
function revealSelection({ view, state, episode }) {
  const selection = { alert: episode && state.alert, symbol: state.symbol }[view];
  if (selection && selection !== revealedSelection) {
    const card = selectElement(`#${view}`);
    const isBeside = (element) => element?.offsetTop === card.offsetTop;
    if (!isBeside(document.activeElement.closest("#alerts"))) card.focus({ preventScroll: true });
    const { top } = card.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) card.scrollIntoView();
  }
  revealedSelection = selection;
}

/** Preload the server's index of the market's history, so that a past time renders quickly. */
function prepareHistory({ market, status, isReachable }) {
  if (!isReachable || !status.time || Date.now() - prepareTimes.get(market) < PREPARE_INTERVAL_MS)
    return;
  prepareTimes.set(market, Date.now());
  fetchJson("prepare", { market }).catch(() => prepareTimes.delete(market));
}

function renderPage() {
  if (!statuses.length && !failureReason) return;
  const state = getState();
  const status = statuses.find(({ market }) => market === (state.market ?? market));
  const context = status && !state.error ? createContext(state, status) : undefined;
  document.body.classList.toggle("unreachable", Boolean(failureReason));
  renderMarketLinks(statuses, context?.market, context?.state.view, !failureReason);
  if (failureReason)
    renderUnreachable(failureReason, lastResponseTime && (Date.now() - lastResponseTime) / 1000);
  else if (context) renderHeadline(context);
  else renderAddressError(state.error ?? `There is no market named “${state.market}”.`);
  showView(context);
  if (!context || document.hidden) return;
  prepareHistory(context);
  for (const update of updaters) update(context);
  revealSelection(context);
}

function markUnreachable(reason) {
  failureReason = reason;
  prepareTimes.clear();
  renderPage();
  abortRequests();
}

async function pollStatus() {
  clearTimeout(timer);
  const requestId = ++lastRequestId;
  // After a system suspend, the rendered status may be hours old.
  if (!failureReason && lastResponseTime && Date.now() - lastResponseTime > MAX_STATUS_AGE_MS) {
    markUnreachable("retrying");
  }
  const response = await fetchJson("status", {}, TIMEOUT_SECONDS).catch((error) => error);
  if (requestId !== lastRequestId) return;
  timer = setTimeout(pollStatus, document.hidden ? HIDDEN_POLL_INTERVAL_MS : POLL_INTERVAL_MS);
  if (!Array.isArray(response))
    return markUnreachable(response.status ? `HTTP ${response.status}` : "no response");
  [statuses, failureReason, lastResponseTime] = [response, null, Date.now()];
  clearSharedResponses();
  renderPage();
}

initializeControls();
initializeGestures();
initializeGlossary();
addEventListener("hashchange", () => {
  renderPage();
  updateLinks();
});
addEventListener("invalidate", () => queueMicrotask(renderPage));
darkSchemeQuery.addEventListener("change", renderPage);
document.addEventListener("visibilitychange", pollStatus);
pollStatus();
