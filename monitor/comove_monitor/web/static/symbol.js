// Render one symbol: its figures, its closest partners, its cluster and its alerts.

import { fetchJson } from "./api.js";
import {
  createBar,
  createCaption,
  createCard,
  createSignedValue,
  createSymbolLink,
  createSymbolList,
  createTable,
  createTile,
} from "./components.js";
import { createElement, selectElement, setChildren } from "./dom.js";
import { createEpisodeList, getAlertsVersion, groupEpisodes } from "./episodes.js";
import { describeTime, MIN_UPDATE_INTERVAL_MS } from "./figures.js";
import {
  formatBlocks,
  formatDecimal,
  formatPrice,
  formatShare,
  formatVolatility,
} from "./formatting.js";
import { createTerm } from "./glossary.js";
import { createSection } from "./section.js";
import { createLink } from "./state.js";
import { createHeatMapLink } from "./symbols.js";

const ALERT_COUNT = 10;

const createSummary = (response, context) => [
  createElement(
    "div",
    { class: "heading" },
    createElement("h2", {}, response.symbol),
    createLink({ symbol: null }, { class: "button" }, "All symbols"),
  ),
  createElement(
    "div",
    { class: "tiles" },
    createTile("Price", formatPrice(response.price)),
    createTile(`Over ${formatBlocks(response.blocks)}`, createSignedValue(response.return)),
    createTile(createTerm("volatility", "Volatility"), formatVolatility(response.volatility)),
    createTile(createTerm("loading", "Market loading"), formatDecimal(response.loading)),
    createTile(createTerm("beta", "Beta"), formatDecimal(response.beta)),
  ),
  createCaption(
    describeTime(response, context),
    ` The window is ${formatBlocks(context.status.windows[context.state.window])}.`,
    response.excluded && ` The detectors exclude this symbol: ${response.excluded}.`,
  ),
];

function createDetails({ symbol, partners, cluster, cluster_members: members, alerts }) {
  const columns = [
    ["Symbol", (row) => createSymbolLink(row.symbol)],
    [
      createTerm("pearson", "Pearson"),
      (row) => [formatDecimal(row.pearson), createBar(row.pearson)],
    ],
    [createTerm("agreement", "Sign agreement"), (row) => formatShare(row.agreement)],
  ];
  const episodes = groupEpisodes(alerts).slice(0, ALERT_COUNT);
  const heatMapSymbols = [symbol, ...partners.map((row) => row.symbol)];
  return [
    createCard(
      "partners",
      "Closest partners",
      partners.length
        ? [
            createTable("Partners", columns, partners, (row) => row.symbol),
            createHeatMapLink(heatMapSymbols),
          ]
        : createCaption("The symbol is not in the matrices."),
    ),
    createCard(
      "symbol-cluster",
      createTerm("cluster", cluster ? `Cluster ${cluster}` : "Cluster"),
      cluster ? createSymbolList(members) : createCaption("The symbol is in no listed cluster."),
    ),
    createCard(
      "symbol-alerts",
      "Latest alerts that name it",
      episodes.length ? createEpisodeList(episodes) : createCaption("None."),
    ),
  ];
}

export function createSymbolUpdater() {
  const details = selectElement("#symbol-details");
  return createSection(selectElement("#symbol"), {
    minIntervalMs: MIN_UPDATE_INTERVAL_MS,
    getQuery: ({ state }) => [state.symbol, state.window, state.span],
    getVersion: (context) => context.time ?? getAlertsVersion(context),
    load: ({ market, time, state }) =>
      fetchJson("symbol", {
        market,
        time,
        symbol: state.symbol,
        window: state.window,
        blocks: state.span,
      }),
    render(response, context) {
      setChildren(details, createDetails(response));
      return createSummary(response, context);
    },
    clear: () => setChildren(details),
  });
}
