// Join alerts into episodes: a firing with its notices and its resolution. Render lists of them.

import { fetchSharedJson } from "./api.js";
import { createBadge } from "./components.js";
import { createElement } from "./dom.js";
import { formatDuration, formatTimestamp } from "./formatting.js";
import { createLink } from "./state.js";

export const DEFAULT_ALERT_LIMIT = 1000;
export const MAX_ALERT_LIMIT = 100000;
// A notice between two blocks changes nothing in the status.
const NOTICE_POLL_INTERVAL_MS = 15000;
const PARENT_NAMES = new Map([
  ["RiskEscalation", "CrashPrecursor"],
  ["CrashOutcome", "CrashPrecursor"],
  ["FallEscalation", "MarketFalling"],
  ["SymbolMoveEscalation", "SymbolMove"],
]);
const OUTCOMES = { crash: "a crash followed", "no crash": "no crash followed" };
const SEVERITY_TONES = { critical: "alarm", warning: "caution", info: "warming" };

export const getAlertTone = ({ name, severity }) =>
  ["FeedStale", "OutageSummary"].includes(name) ? "stale" : SEVERITY_TONES[severity];

export const getAlertLabel = ({ name, subject }) => (subject ? `${name} ${subject}` : name);

export const formatAlertTime = (alert) => alert.trading_date || formatTimestamp(alert.time);

/** Return a value that changes whenever the alert history may have changed. */
export const getAlertsVersion = ({ status }) => [
  status.time,
  status.firing.map(({ id }) => id),
  Math.floor(Date.now() / NOTICE_POLL_INTERVAL_MS),
];

/**
 * Group `alerts`, which are oldest first, into episodes, newest first.
 *
 * An episode has the fields of its first alert, the later ones as `updates`, and `end`, which is
 * null while it is active. A notice without a parent is an episode of its own.
 */
export function groupEpisodes(alerts) {
  const [episodes, parents] = [new Map(), new Map()];
  for (const alert of alerts) {
    const { id, name, subject, since, status, time, evidence } = alert;
    const parentKey = [PARENT_NAMES.get(name), subject, evidence.fired_at ?? "latest"].join("\n");
    let episode = status === "notice" ? parents.get(parentKey) : episodes.get(id);
    if (episode) {
      episode.updates.push(alert);
    } else {
      episode = { ...alert, updates: [], end: status === "firing" ? null : time };
      episodes.set(id, episode);
      for (const key of [since, "latest"]) parents.set([name, subject, key].join("\n"), episode);
    }
    if (status === "resolved") episode.end = time;
  }
  return [...episodes.values()].reverse().sort((a, b) => Date.parse(b.since) - Date.parse(a.since));
}

export const fetchAlerts = (market, limit = DEFAULT_ALERT_LIMIT, query = {}) =>
  fetchSharedJson("alerts", { market, limit, ...query });

/** Create a link to an alert. It also resets the selected time and zoom to those of the alert. */
export function createAlertLink(id, attributes, children) {
  const resets = {
    time: null,
    order: null,
    since: null,
    from: null,
    to: null,
    symbol: null,
    search: null,
  };
  return createLink({ view: "alerts", alert: id, ...resets }, attributes, children);
}

/** Return when `episode` began, how long it lasted and what followed. */
export function describeEpisode(episode) {
  const { status, since, end, updates } = episode;
  const seconds = (Date.parse(end) - Date.parse(since)) / 1000;
  const outcome = [episode, ...updates]
    .map(({ evidence }) => OUTCOMES[evidence.outcome])
    .find(Boolean);
  const start = status === "firing" ? formatAlertTime(episode) : formatTimestamp(since);
  return [start, seconds > 0 && `for ${formatDuration(seconds)}`, outcome]
    .filter(Boolean)
    .join(" · ");
}

export function createEpisodeList(episodes, selectedId) {
  const items = episodes.map((episode) => {
    const { id, title, end } = episode;
    const attributes = {
      "data-tone": getAlertTone(episode),
      "aria-current": String(id === selectedId),
    };
    const link = createAlertLink(id, attributes, [
      createElement("b", {}, title || getAlertLabel(episode)),
      " ",
      !end && createBadge(getAlertTone(episode), "firing"),
      createElement("small", {}, `${getAlertLabel(episode)} · ${describeEpisode(episode)}`),
    ]);
    return createElement("li", { "data-key": id }, link);
  });
  return createElement("ol", { class: "episodes" }, items);
}
