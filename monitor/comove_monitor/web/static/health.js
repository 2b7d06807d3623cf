// Render the health of the feed, the detectors and the routes, and the excluded symbols.

import { createCaption, createDescriptions, createSignedValue, createTable } from "./components.js";
import { createElement, selectElement, setChildren } from "./dom.js";
import { formatIdentifier, formatNumber, formatTimestamp } from "./formatting.js";
import { createTerm } from "./glossary.js";

const MOVE_COUNT = 20;

const formatCounts = (counts) =>
  Object.entries(counts)
    .map(([name, count]) => `${formatNumber(count)} ${formatIdentifier(name)}`)
    .join(", ") || "none";

function buildHealthRows({ feed, detectors, routes, provisional }) {
  const lag = feed.kafka_lag_records;
  return [
    ["Feed", feed.ready ? "receiving" : "not ready"],
    ["Trades since startup", formatNumber(feed.trades)],
    ["Dropped", formatCounts(feed.drops)],
    ...feed.losses.map(({ time, message }) => [`Data lost, ${formatTimestamp(time)}`, message]),
    ["Reconnects", formatNumber(feed.reconnects)],
    ["Blocks by origin", formatCounts(feed.blocks)],
    ...(lag === null ? [] : [["Kafka lag in records", formatNumber(lag)]]),
    [
      createTerm("provisional", "Provisional reading"),
      provisional ? `as of ${formatTimestamp(provisional.time)}` : "none",
    ],
    ...Object.entries(detectors).map(([key, up]) => [`Detector: ${key}`, up ? "up" : "no score"]),
    ...routes.map(({ route, up, waiting: pendingCount }) => [
      `Route: ${route}`,
      (up ? "up" : "FAILING") + (pendingCount ? `, ${formatNumber(pendingCount)} pending` : ""),
    ]),
  ];
}

function createExclusions({ left_out: symbolsByReason, set_aside: moves }) {
  const rows = Object.entries(symbolsByReason).map(([reason, symbols]) => [
    `${reason} (${formatNumber(symbols.length)})`,
    symbols.join(", "),
  ]);
  const columns = [
    ["Symbol", (move) => move.symbol],
    ["Move", (move) => createSignedValue(move.size)],
    ["Time", (move) => formatTimestamp(move.time)],
    ["Reason", (move) => move.reason, "text"],
  ];
  return [
    rows.length
      ? createElement("dl", {}, createDescriptions(rows))
      : createCaption("The detectors use every symbol."),
    moves.length > 0 &&
      createElement(
        "div",
        { class: "group" },
        createElement("h3", {}, "Latest extreme moves, excluded from the matrices"),
        createTable("Extreme moves", columns, moves.slice(0, MOVE_COUNT)),
      ),
  ];
}

export function renderHealth({ status, isReachable }) {
  const rows = isReachable
    ? buildHealthRows(status)
    : [["Feed", "unknown: the monitor cannot be reached"]];
  setChildren(selectElement("#health"), createDescriptions(rows));
  setChildren(selectElement("#exclusions"), createExclusions(status));
}
