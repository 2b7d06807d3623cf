// Render the alert history, and the details of the selected alert.

import { createBadge, createCaption, createDisclosure } from "./components.js";
import { createElement, selectElement, setOptions } from "./dom.js";
import {
  createEpisodeList,
  DEFAULT_ALERT_LIMIT,
  describeEpisode,
  fetchAlerts,
  formatAlertTime,
  getAlertLabel,
  getAlertsVersion,
  getAlertTone,
  groupEpisodes,
  MAX_ALERT_LIMIT,
} from "./episodes.js";
import { formatEvidence } from "./evidence.js";
import { createTerm } from "./glossary.js";
import { fetchReading } from "./time_selection.js";
import { createSection, NotFoundError, requestRender } from "./section.js";
import { createLink } from "./state.js";

const RECENT_COUNT = 6;
const PAGE_SIZE = 25;
const LEAD_IN_BLOCKS = 24;

let selection = {};

/** Return the episode that the state selects, or undefined until it has loaded. */
export const getSelectedEpisode = (market, id) =>
  selection.market === market && selection.id === id ? selection.episode : undefined;

async function fetchEpisode(market, id) {
  const hasId = (alert) => alert.id === id;
  const from = getSelectedEpisode(market, id)?.since;
  // A link can name an alert of any age, so the second request searches the whole history.
  for (const [limit, query] of [[DEFAULT_ALERT_LIMIT], [MAX_ALERT_LIMIT, { from }]]) {
    const episodes = groupEpisodes(await fetchAlerts(market, limit, query));
    const episode = episodes.find((each) => hasId(each) || each.updates.some(hasId));
    if (episode && (episode.status === "firing" || limit === MAX_ALERT_LIMIT)) return episode;
  }
  throw new NotFoundError(
    `This market has no alert with the id ${id}. A change of settings recomputes the alerts, and retention deletes old ones.`,
  );
}

function createUpdateItem(alert) {
  const { id, name, status, title, summary, evidence, time } = alert;
  const label = status === "resolved" ? "Resolved" : name;
  return createElement(
    "li",
    { "data-key": id + status },
    createElement("h3", {}, [label, title].filter(Boolean).join(": ")),
    createElement("p", {}, createElement("small", {}, `${formatAlertTime(alert)} `), summary),
    Object.keys(evidence).length > 0 &&
      createDisclosure("evidence", "Evidence", formatEvidence(name, evidence, { time })),
  );
}

function createEpisodeDetails(episode, leadInTime) {
  const { id, name, title, summary, severity, evidence, since, end, updates } = episode;
  const createTimeLink = (label, time) =>
    time && createLink({ time, order: since }, { class: "button" }, label);
  const runbookUrl = `runbook#${encodeURIComponent(name)}`;
  return [
    createElement(
      "div",
      { class: "heading" },
      createElement("h2", {}, title || getAlertLabel(episode)),
      createBadge(getAlertTone(episode), end ? severity : `${severity}, firing`),
      createLink(
        { alert: null, time: null, order: null, view: "alerts" },
        { class: "button" },
        "Close",
      ),
    ),
    createCaption(createTerm(name, getAlertLabel(episode)), ` · ${describeEpisode(episode)}`),
    createElement("p", {}, summary),
    createElement(
      "div",
      { class: "controls" },
      createTimeLink(`${LEAD_IN_BLOCKS} blocks before`, leadInTime),
      createTimeLink("When it fired", since),
      end !== since && createTimeLink("When it ended", end),
      createLink({ view: "record", alert: null }, { class: "button" }, "Track record"),
      !evidence.rule && createElement("a", { href: runbookUrl, class: "button" }, "What to do"),
    ),
    createDisclosure(id, "Evidence", formatEvidence(name, evidence, { time: since })),
    updates.length > 0 && createElement("ol", { class: "updates" }, updates.map(createUpdateItem)),
  ];
}

export const createAlertDetailsUpdater = () =>
  createSection(selectElement("#alert"), {
    getQuery: ({ state }) => state.alert,
    getPosition: () => null,
    getVersion: getAlertsVersion,
    async load(context) {
      const episode = await fetchEpisode(context.market, context.state.alert);
      // An alert on the feed can precede the first block.
      const leadIn = await fetchReading({ ...context, time: episode.since }, -LEAD_IN_BLOCKS).catch(
        () => ({}),
      );
      return [episode, leadIn.time];
    },
    render([episode, leadInTime], { market, state }) {
      const isNew = !getSelectedEpisode(market, state.alert);
      selection = { market, id: state.alert, episode };
      if (isNew) requestRender();
      return createEpisodeDetails(episode, leadInTime);
    },
    clear: () => (selection = {}),
  });

export function createAlertListUpdater() {
  const card = selectElement("#alerts");
  let [visibleCount, limit, isTruncated, episodeCount] = [PAGE_SIZE, DEFAULT_ALERT_LIMIT, false, 0];
  card.addEventListener("click", ({ target }) => {
    if (!target.matches("#older")) return;
    visibleCount += 4 * PAGE_SIZE;
    if (isTruncated && visibleCount > episodeCount) limit = Math.min(10 * limit, MAX_ALERT_LIMIT);
    requestRender();
  });
  return createSection(card, {
    getQuery: ({ state }) => state.name,
    getPosition: ({ state }) => [state.alert, visibleCount],
    getVersion: getAlertsVersion,
    load: ({ market }) => fetchAlerts(market, limit),
    render(alerts, { state }) {
      const allEpisodes = groupEpisodes(alerts);
      const names = new Set([...allEpisodes.map(({ name }) => name), state.name].filter(Boolean));
      const options = [["", "All types"], ...[...names].sort().map((name) => [name, name])];
      setOptions(selectElement("select", card), options, state.name ?? "");
      const episodes = allEpisodes.filter(({ name }) => !state.name || name === state.name);
      [isTruncated, episodeCount] = [
        alerts.length === limit && limit < MAX_ALERT_LIMIT,
        episodes.length,
      ];
      return [
        !episodeCount &&
          createCaption(isTruncated ? "None among the latest alerts." : "No alert has fired."),
        createEpisodeList(episodes.slice(0, visibleCount), state.alert),
        (isTruncated || episodeCount > visibleCount) &&
          createElement("button", { id: "older" }, "Show older alerts"),
      ];
    },
  });
}

export const createRecentAlertsUpdater = () =>
  createSection(selectElement("#recent-alerts"), {
    getVersion: (context) => context.time ?? getAlertsVersion(context),
    load: ({ market, time }) => fetchAlerts(market, DEFAULT_ALERT_LIMIT, { to: time }),
    render(alerts) {
      if (!alerts.length) return createCaption("No alert has fired.");
      return [
        createEpisodeList(groupEpisodes(alerts).slice(0, RECENT_COUNT)),
        createLink({ view: "alerts" }, {}, "All alerts"),
      ];
    },
  });
