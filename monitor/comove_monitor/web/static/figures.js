// Render the heat map, the molecule diagram and the spectrum at the selected time.

import { buildApiUrl, fetchJson } from "./api.js";
import { createDisclosure, createSymbolList } from "./components.js";
import { createElement, selectElement } from "./dom.js";
import { formatBlockTime, formatCount } from "./formatting.js";
import { createTerm } from "./glossary.js";
import { fetchComparisonTime } from "./time_selection.js";
import {
  applyColorScheme,
  getAppearance,
  getColor,
  loadPlotly,
  renderPlot,
  waitForGestureEnd,
} from "./plotting.js";
import { createSection, NotFoundError, requestRender } from "./section.js";
import { createLink, setState } from "./state.js";

// The demo closes five blocks per second, and a figure that updates at that rate is unreadable.
export const MIN_UPDATE_INTERVAL_MS = 3000;
const [MIN_ROW_HEIGHT, MAX_ROW_HEIGHT] = [12, 48];
const [LABEL_FONT_SIZE, CHARACTER_WIDTH] = [10, 6.8];
const COLOR_BAR_WIDTH = 50;

/** Return the caption of a response of the API, with the time that it describes. */
export const describeTime = ({ time, exact }, { isDaily }) =>
  `As of ${formatBlockTime(time, isDaily)}.` +
  (exact === false
    ? " Earlier blocks were deleted, so this can differ from what was shown live."
    : "");

/**
 * Create the section of a figure. `adaptFigure` fits it to the page in place, and `createFooter`
 * returns what follows the caption. `getQuery` and `getPosition` add to those of every figure.
 * `windowName` is the parameter of the state that selects the window.
 */
function createFigureSection(card, options) {
  const { label, buildParameters, adaptFigure, createFooter, handleClick, getQuery, getPosition } =
    options;
  const [plot, resetButton] = [selectElement(".plot", card), selectElement(".reset", card)];
  const { windowName = "window" } = options;
  let zoomRevision = 1;
  resetButton.onclick = () => {
    zoomRevision += 1;
    resetButton.hidden = true;
    requestRender();
  };
  return createSection(card, {
    minIntervalMs: MIN_UPDATE_INTERVAL_MS,
    getQuery: (context) => [context.state[windowName], getQuery?.(context)],
    getPosition: (context) => [context.time, getPosition?.(context), zoomRevision, getAppearance()],
    async load(context) {
      const { market, time, state } = context;
      const parameters = {
        market,
        time,
        window: state[windowName],
        ...(await buildParameters(context)),
      };
      const [response] = await Promise.all([fetchJson("figure", parameters), loadPlotly()]);
      if (!response.figure) {
        const suffix = response.time ? ` ${describeTime(response, context)}` : "";
        throw new NotFoundError(response.caption + suffix);
      }
      await waitForGestureEnd();
      return response;
    },
    async render(response, context) {
      const figure = applyColorScheme(response.figure);
      figure.layout.uirevision = zoomRevision;
      adaptFigure(figure, plot.clientWidth, context);
      await renderPlot(plot, figure, label, {
        plotly_relayout: (changes) =>
          (resetButton.hidden &&= !Object.keys(changes).some((key) => key.includes(".range"))),
        plotly_click: ({ points }) => handleClick?.(points[0], response, context),
      });
      const caption = createElement(
        "p",
        {},
        `${response.caption} ${describeTime(response, context)}`,
      );
      return [caption, createFooter?.(response, context)];
    },
    clear: () => (resetButton.hidden = true),
  });
}

/** Make the heat map tall enough for a label on every row, and label the columns if they fit. */
function adaptHeatMap({ data: [trace], layout }, width, { state }) {
  const rowCount = trace.y.length;
  const maxLength = Math.max(...trace.y.map((label) => label.length));
  const labelWidth = Math.min(0.4 * width, CHARACTER_WIDTH * maxLength + 6);
  const cellWidth = (width - labelWidth - COLOR_BAR_WIDTH) / rowCount;
  const hasColumnLabels = cellWidth >= MIN_ROW_HEIGHT - 2;
  const rowHeight = Math.min(MAX_ROW_HEIGHT, Math.max(MIN_ROW_HEIGHT, cellWidth));
  const axis = {
    type: "category",
    tickmode: "linear",
    dtick: 1,
    ticks: "",
    showgrid: false,
    tickfont: { size: LABEL_FONT_SIZE },
  };
  layout.margin = { l: labelWidth, r: COLOR_BAR_WIDTH, t: 4, b: hasColumnLabels ? labelWidth : 4 };
  layout.height = Math.ceil(rowCount * rowHeight + layout.margin.t + layout.margin.b);
  layout.xaxis = { ...axis, visible: hasColumnLabels, tickangle: -90 };
  layout.yaxis = { ...axis, autorange: "reversed" };
  trace.colorbar = {
    ...trace.colorbar,
    lenmode: "pixels",
    len: Math.min(260, rowCount * rowHeight),
    y: 1,
    yanchor: "top",
  };
  const stops =
    state.values === "change"
      ? [
          [0, "blue"],
          [0.5, "surface"],
          [1, "red"],
        ]
      : [
          [0, "blue"],
          [0.5, "surface"],
          [0.8, "red"],
          [1, "deep-red"],
        ];
  trace.colorscale = stops.map(([position, name]) => [position, getColor(name)]);
}

function selectHeatMapCell({ pointIndex: [rowIndex, columnIndex] }, { rows }, { time }) {
  const symbols = [...new Set([...rows[rowIndex], ...rows[columnIndex]])];
  if (rows.some((row) => row.length > 1)) setState({ symbols: symbols.join(",") });
  else setState({ view: "symbols", symbol: symbols[0], alert: null, time });
}

function createHeatMapFooter({ rows }, { market, time, state }) {
  const isBinned = rows.some((row) => row.length > 1);
  const query = {
    market,
    time,
    kind: state.matrix,
    window: state.window,
    symbols: state.symbols,
    format: "csv",
  };
  return [
    createElement(
      "p",
      {},
      isBinned
        ? "Select a cell to see its symbols one by one."
        : "Select a row to open its symbol.",
    ),
    createElement(
      "p",
      { class: "legend" },
      createTerm(state.matrix, state.matrix === "pearson" ? "Pearson" : "Sign agreement"),
      state.symbols && createLink({ symbols: null }, {}, "Show all symbols"),
      createElement(
        "a",
        { href: buildApiUrl("matrix", query), download: `${state.matrix}.csv` },
        "Download the matrix",
      ),
    ),
  ];
}

export const createHeatMapUpdater = () =>
  createFigureSection(selectElement("#matrix"), {
    label: "Heat map of the co-movement of each pair of symbols",
    getQuery: ({ state }) => [state.matrix, state.values, state.symbols],
    getPosition: ({ state }) => [
      state.order,
      state.values === "change" && [state.since, state.lag],
    ],
    async buildParameters(context) {
      const { matrix: kind, values, order, symbols } = context.state;
      return {
        kind,
        order,
        symbols,
        since: values === "change" ? await fetchComparisonTime(context) : null,
      };
    },
    adaptFigure: adaptHeatMap,
    handleClick: selectHeatMapCell,
    createFooter: createHeatMapFooter,
  });

export const createSpectrumUpdater = () =>
  createFigureSection(selectElement("#spectrum"), {
    label: "The largest eigenvalues, against the edge of shuffled returns",
    buildParameters: () => ({ kind: "spectrum" }),
    adaptFigure({ layout }) {
      Object.assign(layout, { height: 300, margin: { l: 46, r: 6, t: 44, b: 40 } });
      layout.xaxis.zeroline = false;
    },
  });

function createMemberList({ atoms, molecules }, time) {
  const createGroup = (noun, { number, symbols }) =>
    createElement(
      "div",
      { class: "group" },
      createElement("h3", {}, `${noun} ${number}: ${formatCount(symbols.length, "symbol")}`),
      createSymbolList(symbols, { time }),
    );
  return [
    molecules.map((molecule) => createGroup("Molecule", molecule)),
    atoms.map((atom) => createGroup("Atom", atom)),
  ];
}

export function createMoleculesUpdater() {
  const card = selectElement("#molecules");
  const updateFigure = createFigureSection(card, {
    label: "Diagram of atoms and molecules; their members are listed below",
    windowName: "molecules",
    buildParameters: () => ({ kind: "molecules" }),
    adaptFigure({ layout }) {
      layout.legend = { ...layout.legend, x: 0 };
    },
  });
  const members = createDisclosure("members", "All members", [
    createElement("p", { class: "message" }),
    createElement("div", { class: "content" }),
  ]);
  card.append(members);
  members.ontoggle = requestRender;
  const updateMembers = createSection(members, {
    minIntervalMs: MIN_UPDATE_INTERVAL_MS,
    getQuery: ({ state }) => state.molecules,
    load: ({ market, time, state }) =>
      fetchJson("molecules", { market, time, window: state.molecules }),
    render: (response, { time }) => createMemberList(response, time),
  });
  return (context) => {
    updateFigure(context);
    if (members.open && !card.hidden) updateMembers(context);
  };
}
