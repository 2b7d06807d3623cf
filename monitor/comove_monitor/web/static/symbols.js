// Render the search, the ranked movers and the clusters.

import { fetchJson, fetchSharedJson } from "./api.js";
import {
  createBar,
  createCaption,
  createSignedValue,
  createSymbolLink,
  createSymbolList,
  createTable,
} from "./components.js";
import { createElement, selectElement } from "./dom.js";
import { describeTime, MIN_UPDATE_INTERVAL_MS } from "./figures.js";
import {
  formatCount,
  formatDecimal,
  formatNumber,
  formatPrice,
  formatShare,
  formatVolatility,
  MISSING,
} from "./formatting.js";
import { createTerm } from "./glossary.js";
import { createSection, NotFoundError, requestRender } from "./section.js";
import { createLink, getState, setState } from "./state.js";

const OVERVIEW_COUNT = 8;
const PAGE_SIZE = 25;
// A longer list would exceed the server's limit on the length of a URL.
const MAX_HEAT_MAP_SYMBOLS = 200;
const RANKINGS = {
  size: (row) => row.return && Math.abs(row.return),
  gain: (row) => row.return,
  loss: (row) => row.return && -row.return,
  volatility: (row) => row.volatility,
};

function fetchSymbols({ market, time, state, status }) {
  if (!status.time) throw new NotFoundError("Not enough data yet.");
  return fetchSharedJson("symbols", { market, time, window: state.window, blocks: state.span });
}

/** Return the rows whose symbol contains `text`: prefixes first, and then shorter symbols. */
function findMatches(rows, text) {
  const getOffset = ({ symbol }) => symbol.toLowerCase().indexOf(text.trim().toLowerCase());
  return rows
    .filter((row) => getOffset(row) >= 0)
    .sort((a, b) => getOffset(a) - getOffset(b) || a.symbol.length - b.symbol.length);
}

function rankRows(rows, ranking) {
  const getRank = (row) => RANKINGS[ranking](row) ?? -Number.MAX_VALUE;
  return rows.toSorted((a, b) => getRank(b) - getRank(a));
}

function createMoversTable(rows) {
  const maxReturn = Math.max(...rows.map((row) => Math.abs(row.return)));
  const columns = [
    ["Symbol", (row) => createSymbolLink(row.symbol)],
    ["Price", (row) => formatPrice(row.price)],
    ["Return", (row) => [createSignedValue(row.return), createBar(row.return / maxReturn, true)]],
    [createTerm("volatility", "Volatility"), (row) => formatVolatility(row.volatility), "optional"],
    [
      createTerm("cluster", "Cluster"),
      (row) => (row.excluded ? "excluded" : String(row.cluster ?? MISSING)),
    ],
  ];
  return createTable("Symbols", columns, rows, (row) => row.symbol);
}

export function createMoversUpdater() {
  const [card, form] = [selectElement("#movers"), selectElement("#search")];
  const input = selectElement("input", form);
  let visibleCount = PAGE_SIZE;
  let submittedText;
  const search = () => {
    const changes = { view: "symbols", search: input.value, symbol: null, alert: null };
    setState(changes, { replace: Boolean(getState().search) });
  };
  input.oninput = search;
  form.onsubmit = (event) => {
    event.preventDefault();
    submittedText = input.value;
    search();
  };
  card.addEventListener("click", ({ target }) => {
    if (!target.matches("#more-symbols")) return;
    visibleCount *= 4;
    requestRender();
  });
  const updateSection = createSection(card, {
    minIntervalMs: MIN_UPDATE_INTERVAL_MS,
    getQuery: ({ view, state }) => [view, state.span, state.window],
    getPosition: ({ time, state }) => [time, state.search, state.rank, visibleCount, submittedText],
    load: fetchSymbols,
    render(response, context) {
      const { view, state } = context;
      if (view === "overview") {
        const table = createMoversTable(response.symbols.slice(0, OVERVIEW_COUNT));
        return [table, createLink({ view: "symbols" }, {}, "All symbols and clusters")];
      }
      const rows = state.search
        ? findMatches(response.symbols, state.search)
        : rankRows(response.symbols, state.rank);
      if (state.search && state.search === submittedText) {
        submittedText = undefined;
        if (rows.length) setState({ symbol: rows[0].symbol, search: null }, { replace: true });
      }
      if (state.search && !rows.length)
        return createCaption(`No symbol contains “${state.search}”.`);
      return [
        state.search &&
          createCaption(`Symbols that contain “${state.search}”. Enter opens the first.`),
        createMoversTable(rows.slice(0, visibleCount)),
        rows.length > visibleCount &&
          createElement(
            "button",
            { id: "more-symbols" },
            `Show more of the ${formatNumber(rows.length)}`,
          ),
        createCaption(describeTime(response, context)),
      ];
    },
  });
  return (context) => {
    if (input !== document.activeElement) input.value = context.state.search ?? "";
    updateSection(context);
  };
}

export const createHeatMapLink = (symbols) =>
  symbols.length <= MAX_HEAT_MAP_SYMBOLS &&
  createLink(
    { view: "structure", symbols: symbols.join(","), symbol: null, search: null },
    {},
    "Heat map",
  );

function createClusters(response, context) {
  const { level, clusters, unclustered } = response;
  const createGroup = (title, symbols, ...details) =>
    createElement(
      "div",
      { class: "group", "data-key": title },
      createElement(
        "div",
        { class: "legend" },
        createElement("h3", {}, `${title}: ${formatCount(symbols.length, "symbol")}`),
        details,
      ),
      createSymbolList(symbols),
    );
  const groups = clusters.map(({ number, symbols, agreement, pearson }) =>
    createGroup(
      number === 1 && context.state.window === "short"
        ? "Cluster 1, the supermolecule"
        : `Cluster ${number}`,
      symbols,
      createElement(
        "small",
        {},
        `agreement ${formatShare(agreement)}, Pearson ${formatDecimal(pearson)}`,
      ),
      createHeatMapLink(symbols),
    ),
  );
  return [
    createCaption(
      `Each pair in a cluster moved the same way in at least ${formatShare(level)} of the blocks. ${describeTime(response, context)}`,
    ),
    groups,
    unclustered.length > 0 && createGroup("In no listed cluster", unclustered),
  ];
}

export const createClustersUpdater = () =>
  createSection(selectElement("#clusters"), {
    minIntervalMs: MIN_UPDATE_INTERVAL_MS,
    getQuery: ({ state }) => state.window,
    load({ market, time, state, status }) {
      if (!status.time) throw new NotFoundError("Not enough data yet.");
      return fetchJson("clusters", { market, time, window: state.window });
    },
    render: createClusters,
  });
