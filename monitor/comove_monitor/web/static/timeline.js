// Load the timeline of the current view. A click selects a time, and a zoom selects a range.

import { fetchSharedJson } from "./api.js";
import { createElement, selectElement } from "./dom.js";
import { fetchAlerts, getAlertsVersion, groupEpisodes, MAX_ALERT_LIMIT } from "./episodes.js";
import { createFieldTerm, describeField } from "./fields.js";
import { createTerm } from "./glossary.js";
import { fetchComparisonTime, fetchReading, selectTime } from "./time_selection.js";
import { getAppearance, loadPlotly, renderPlot, waitForGestureEnd } from "./plotting.js";
import { createSection, NotFoundError } from "./section.js";
import { getState, setState, toTimestamp } from "./state.js";
import { buildTimelineFigure, MARGIN } from "./timeline_figure.js";

const MAX_POINTS = 1500;
const MAX_READINGS = 100000;
const MAX_PRICES = 10000;
const MIN_RANGE_MS = 120000;
const SERIES = {
  readings: ["index", "risk", "supermolecule_share", "top_eigenvalue_share", "state"],
  indicators: ["index", "mean_correlation", "mean_agreement", "absorption_ratio", "turbulence"],
};

function selectFieldNames({ view, state, status, episode }, thresholds) {
  const selectThresholdFields = (isIncluded) =>
    thresholds.filter(isIncluded).map(({ field }) => field);
  const isRule = ({ alert }) => status.rules.some(({ name }) => name === alert);
  const addPortfolio = (name, portfolio) => (portfolio ? `${name}.${portfolio}` : name);
  if (view === "symbol") return ["price"];
  if (view === "structure") return ["index", "supermolecule_share"];
  if (view === "rules") return ["index", ...selectThresholdFields(isRule)];
  if (view === "portfolio") {
    return ["portfolio_var", "portfolio_profit"].map((name) => addPortfolio(name, state.portfolio));
  }
  if (view === "alert") {
    const names = selectThresholdFields(({ alert }) => alert === episode.name);
    if (episode.name === "PortfolioRisk")
      names.push(addPortfolio("portfolio_var", episode.subject));
    if (episode.name === "CrashPrecursor") names.push("risk");
    return ["index", ...names, "supermolecule_share"];
  }
  return (
    SERIES[state.series] ?? ["index", "risk", ...selectThresholdFields((each) => !isRule(each))]
  );
}

/** Fetch the rows that `query` selects, as one array per field. */
async function fetchColumns({ market, state }, fields, query) {
  if (fields[0].name === "price") {
    const limit = Math.min(query.limit, MAX_PRICES);
    const { times, prices } = await fetchSharedJson("prices", {
      market,
      symbol: state.symbol,
      ...query,
      limit,
    });
    return { time: times, price: prices };
  }
  const names = new Set(fields.flatMap(({ name, reference }) => [name, reference]).filter(Boolean));
  const parameters = { market, fields: [...names], points: MAX_POINTS, ...query };
  const [header, ...rows] = await fetchSharedJson("timeline", parameters);
  return Object.fromEntries(header.map((name, index) => [name, rows.map((row) => row[index])]));
}

/** Fetch the episodes that overlap `range`. Those of the view's own subject are always shaded. */
async function fetchVisibleEpisodes({ market, view, state, status, episode: selected }, range) {
  const alerts = await fetchAlerts(market, MAX_ALERT_LIMIT, { from: toTimestamp(range[0]) });
  const earlier = status.firing.filter(({ time }) => Date.parse(time) < range[0]);
  const isPinned = ({ id, subject, evidence }) =>
    id === selected?.id ||
    (view === "symbol" && subject === state.symbol) ||
    (view === "rules" && Boolean(evidence.rule));
  return groupEpisodes([...earlier, ...alerts])
    .filter(({ since }) => Date.parse(since) <= range[1])
    .map((episode) => ({ ...episode, isPinned: isPinned(episode) }));
}

function createLegend({ fields, comparisonTime }, { status }) {
  const createEntry = (tone, label) =>
    createElement(
      "span",
      { "data-tone": tone },
      createElement("span", { class: "swatch" }),
      ` ${label}`,
    );
  return [
    createElement(
      "p",
      { class: "legend" },
      fields.map(({ name }) => createElement("span", {}, createFieldTerm(name))),
      createElement("span", {}, createTerm("block", `${status.block} blocks`)),
      createEntry("alarm", "critical alert"),
      createEntry("caution", "warning"),
      createEntry("stale", "no data"),
    ),
    createElement(
      "p",
      {},
      "Select a point to see that moment. Drag or use Ctrl+wheel to zoom.",
      fields.some(({ name }) => name === "risk") &&
        " A dash on the risk is the threshold at which a warning fired.",
      comparisonTime && " The dotted line is the time of the comparison.",
    ),
  ];
}

export function createTimelineUpdater() {
  const card = selectElement("#timeline");
  const [plot, resetButton] = [selectElement(".plot", card), selectElement(".reset", card)];
  // The rendered data, and the end of its range if that was moved back to include a past time.
  let rendered, pastEnd;

  async function fetchVisibleColumns(context, fields) {
    const { state, time } = context;
    if (state.from || state.to) {
      return fetchColumns(context, fields, { from: state.from, to: state.to, limit: MAX_READINGS });
    }
    const includesTime = ({ time: times }) =>
      times[0] <= Date.parse(time) && Date.parse(time) <= times.at(-1);
    if (!time) pastEnd = undefined;
    const columns = await fetchColumns(context, fields, { to: pastEnd, limit: state.range });
    if (!time || includesTime(columns)) return columns;
    pastEnd = (await fetchReading(context, Math.round(state.range / 3))).time;
    return fetchColumns(context, fields, { to: pastEnd, limit: state.range });
  }

  async function loadData(context) {
    const { market, state, status, view } = context;
    const [{ thresholds }] = await Promise.all([
      fetchSharedJson("fields", { market }),
      loadPlotly(),
    ]);
    const fields = [...new Set(selectFieldNames(context, thresholds))].map(describeField);
    const columns = await fetchVisibleColumns(context, fields);
    const isZoomed = Boolean(state.from || state.to);
    if (columns.time.length < (isZoomed ? 1 : 2)) {
      throw new NotFoundError(
        isZoomed
          ? "No block ended in this range."
          : "The lines appear once two blocks have closed.",
      );
    }
    const provisional = isZoomed || pastEnd ? null : status.provisional;
    const start = state.from ? Date.parse(state.from) : columns.time[0];
    const end = Math.max(
      columns.time.at(-1),
      provisional ? Date.parse(provisional.time) : -Infinity,
    );
    const range = [start, state.to ? Date.parse(state.to) : end + (end - start) / 80];
    const [episodes, comparisonTime] = await Promise.all([
      fetchVisibleEpisodes(context, range),
      ["structure", "alert"].includes(view) && fetchComparisonTime(context),
    ]);
    await waitForGestureEnd();
    return { fields, thresholds, columns, range, episodes, provisional, comparisonTime };
  }

  function setRange(start, end, options) {
    const padding = Math.max(0, MIN_RANGE_MS - (end - start)) / 2;
    const [from, to] = [start - padding, end + padding].map((time) =>
      toTimestamp(1000 * Math.round(time / 1000)),
    );
    setState({ from, to }, options);
  }

  function handleRelayout(changes) {
    const bounds = [changes["xaxis.range[0]"], changes["xaxis.range[1]"]];
    if (bounds.every((bound) => bound === undefined)) return;
    // Plotly omits the trailing parts of a time that are zero.
    const parseUtc = (text) => Date.parse(text.includes(" ") ? `${text.replace(" ", "T")}Z` : text);
    setRange(...plot.layout.xaxis.range.map(parseUtc), { replace: Boolean(getState().from) });
  }

  plot.addEventListener("click", ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    const fraction = (clientX - left - MARGIN.l) / (width - MARGIN.l - MARGIN.r);
    if (!rendered || fraction < 0 || getState().view === "rules") return;
    const [start, end] = rendered.range;
    const getDistance = (time) => Math.abs(time - start - fraction * (end - start));
    selectTime(
      toTimestamp(
        rendered.columns.time.reduce((a, b) => (getDistance(b) < getDistance(a) ? b : a)),
      ),
    );
  });
  card.addEventListener("click", ({ target }) => {
    if (!target.dataset.zoom || !rendered) return;
    const [start, end] = rendered.range;
    const selectedTime = Date.parse(rendered.time);
    const center = start <= selectedTime && selectedTime <= end ? selectedTime : end;
    setRange(...rendered.range.map((time) => center + (time - center) * target.dataset.zoom));
  });
  resetButton.onclick = () => {
    setState({ from: null, to: null });
    selectElement("select[name=range]", card).focus();
  };

  const updateSection = createSection(card, {
    getQuery: ({ view, state, episode }) => [
      view,
      state.series,
      state.symbol,
      state.portfolio,
      episode?.id,
    ],
    getPosition: ({ time, state }) => [
      time,
      state.range,
      state.from,
      state.to,
      state.since,
      state.lag,
      getAppearance(),
    ],
    getVersion: (context) => [getAlertsVersion(context), context.status.provisional?.time],
    load: loadData,
    async render(data, context) {
      const { from, to } = getState();
      // After a zoom during the request, this data would briefly restore the old range.
      if (!rendered || (from === context.state.from && to === context.state.to)) {
        rendered = { ...data, time: context.time };
        const label = `Timeline of ${data.fields.map((field) => field.label).join(", ")}`;
        await renderPlot(plot, buildTimelineFigure(data, context), label, {
          plotly_relayout: handleRelayout,
        });
      }
      return createLegend(data, context);
    },
    clear: () => (rendered = pastEnd = undefined),
  });
  return (context) => {
    const { view, state, status } = context;
    const isEmpty =
      (view === "portfolio" && !status.portfolios.length) ||
      (view === "rules" && !status.rules.length);
    card.hidden ||= isEmpty;
    resetButton.hidden = !(state.from || state.to);
    updateSection(context);
  };
}
