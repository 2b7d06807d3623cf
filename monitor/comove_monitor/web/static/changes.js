// Render what changed between the comparison time and the selected time.

import { fetchJson } from "./api.js";
import {
  createCaption,
  createDescriptions,
  createSymbolLink,
  createSymbolList,
  createTable,
} from "./components.js";
import { createElement, selectElement } from "./dom.js";
import { createFieldTerm, describeField } from "./fields.js";
import { MIN_UPDATE_INTERVAL_MS } from "./figures.js";
import { formatBlockTime, formatCount, formatDecimal, formatNumber } from "./formatting.js";
import { createTerm } from "./glossary.js";
import { fetchComparisonTime } from "./time_selection.js";
import { createSection, NotFoundError } from "./section.js";

const FIELD_NAMES = [
  "index",
  "risk",
  "supermolecule_share",
  "top_eigenvalue_share",
  "mean_correlation",
  "portfolio_var",
];
const PAIR_COUNT = 3;

function createChanges({ time, since, readings, supermolecule, universe, pairs }, context) {
  const [earlierLabel, laterLabel] = [since, time].map((each) =>
    formatBlockTime(each, context.isDaily),
  );
  const linkChanges = { time: context.time };
  const createReadingCell = (key) => (name) => describeField(name).format(readings[name][key]);
  const readingColumns = [
    ["Reading", createFieldTerm],
    [earlierLabel, createReadingCell("earlier")],
    [laterLabel, createReadingCell("value")],
  ];
  const memberships = [
    ["Joined", supermolecule.joined],
    ["Left", supermolecule.left],
    ["New to the detectors", universe.added],
    ["No longer used", universe.removed],
  ].filter(([, symbols]) => symbols.length);
  const createPairTable = (label, rows) => {
    const createPair = ({ symbols: [first, second] }) => [
      createSymbolLink(first, linkChanges),
      " and ",
      createSymbolLink(second, linkChanges),
    ];
    const columns = [
      [label, createPair],
      [
        createTerm("pearson", "Pearson"),
        (pair) => `${formatDecimal(pair.earlier)} → ${formatDecimal(pair.pearson)}`,
      ],
    ];
    return rows.length > 0 && createTable(label, columns, rows.slice(0, PAIR_COUNT));
  };
  const sizes = `${formatNumber(supermolecule.earlier_size)} → ${formatCount(supermolecule.size, "symbol")}`;
  return [
    createTable(
      "Readings",
      readingColumns,
      FIELD_NAMES.filter((name) => readings[name]?.value != null),
    ),
    createElement("h3", {}, `Supermolecule: ${sizes}`),
    !memberships.length && createCaption("Its members are the same."),
    createElement(
      "dl",
      {},
      createDescriptions(
        memberships.map(([label, symbols]) => [label, createSymbolList(symbols, linkChanges)]),
      ),
    ),
    createPairTable("Pairs that strengthened most", pairs.strengthened),
    createPairTable("Pairs that weakened most", pairs.weakened),
  ];
}

export const createChangesUpdater = () =>
  createSection(selectElement("#changes"), {
    minIntervalMs: MIN_UPDATE_INTERVAL_MS,
    getQuery: ({ state }) => state.window,
    getPosition: ({ time, state }) => [time, state.since, state.lag],
    async load(context) {
      const { market, time, state, status } = context;
      if (!status.time) throw new NotFoundError("Not enough data yet.");
      const since = await fetchComparisonTime(context);
      if (Date.parse(since) > Date.parse(time ?? status.time)) {
        throw new NotFoundError(
          "The comparison time is after the selected time. Choose an earlier one.",
        );
      }
      return fetchJson("changes", { market, time, since, window: state.window });
    },
    render: createChanges,
  });
