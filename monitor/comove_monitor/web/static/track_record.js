// Render what followed each alert type on this market, beside what follows an arbitrary block.

import { fetchJson } from "./api.js";
import { createCaption, createTable } from "./components.js";
import { createElement, selectElement } from "./dom.js";
import { getAlertsVersion } from "./episodes.js";
import { MIN_UPDATE_INTERVAL_MS } from "./figures.js";
import {
  formatBlockTime,
  formatDuration,
  formatNumber,
  formatPercent,
  formatReturn,
  formatShare,
  MISSING,
} from "./formatting.js";
import { createTerm } from "./glossary.js";
import { createSection } from "./section.js";
import { createLink } from "./state.js";

// With fewer decided firings, the 95% interval of a share can be wider than 20 points each way.
const MIN_RELIABLE_COUNT = 20;

const formatCrashShare = ({ decided, followed_by_crash: count }) =>
  decided
    ? `${formatShare(count / decided)} (${formatNumber(count)} of ${formatNumber(decided)})`
    : "not known yet";

function createTrackRecord(record, { isDaily }) {
  if (!record.alerts.length) return createCaption("No alert has fired.");
  const [from, to] = [record.from, record.to].map((time) => time && formatBlockTime(time, isDaily));
  const columns = [
    ["Alert", ({ name }) => createTerm(name)],
    [createTerm("followed_by_crash", "A crash followed"), formatCrashShare],
    [
      createTerm("worst_return", "Worst point after"),
      (row) => formatReturn(row.median_worst_return),
    ],
    [
      "Firings",
      ({ name, firings }) =>
        createLink(
          { view: "alerts", name },
          { "aria-label": `${firings} firings of ${name}` },
          formatNumber(firings),
        ),
    ],
    ["Per month", (row) => row.per_month?.toFixed(1) ?? MISSING],
    [createTerm("time_in_alarm", "Time active"), (row) => formatPercent(row.time_in_alarm)],
    ["Median duration", (row) => formatDuration(row.median_duration_seconds)],
    ["Last fired", (row) => formatBlockTime(row.last_fired, isDaily)],
  ];
  const baseline = [
    "For comparison, a crash followed ",
    createElement("b", {}, formatPercent(record.base_rate)),
    " of all blocks in this history, and the median worst point after a block was ",
    createElement("b", {}, formatReturn(record.usual_worst_return)),
    ".",
  ];
  const hasSmallSample = record.alerts.some(({ decided }) => decided < MIN_RELIABLE_COUNT);
  return [
    createElement(
      "p",
      {},
      from && `From ${from} to ${to}. `,
      record.crash &&
        `A crash is ${record.crash}; this history has ${formatNumber(record.crashes)}.`,
    ),
    createTable("Track record", columns, record.alerts, (row) => row.name),
    record.base_rate !== null && createElement("p", {}, baseline),
    createCaption(
      "Only CrashPrecursor is a forecast of a crash; the other alerts report what has happened.",
      hasSmallSample && ` A share of fewer than ${MIN_RELIABLE_COUNT} firings is mostly chance.`,
    ),
  ];
}

export const createTrackRecordUpdater = () =>
  createSection(selectElement("#track-record"), {
    minIntervalMs: MIN_UPDATE_INTERVAL_MS,
    getPosition: () => null,
    getVersion: getAlertsVersion,
    load: ({ market }) => fetchJson("track-record", { market }),
    render: createTrackRecord,
  });
