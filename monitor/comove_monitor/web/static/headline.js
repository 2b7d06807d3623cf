// Render the top of the page, which always describes the live state: markets, headline and alerts.

import { selectElement, createElement, setChildren } from "./dom.js";
import { createAlertLink, formatAlertTime, getAlertLabel, getAlertTone } from "./episodes.js";
import { formatBlockTime, formatDuration } from "./formatting.js";

const SEVERITIES = ["critical", "warning", "info"];
const TONE_LABELS = {
  calm: "Calm",
  caution: "Caution",
  alarm: "Alert",
  warming: "Warming up",
  stale: "Stale",
};

function setHeadline(tone, label, sentence, age) {
  document.body.dataset.tone = tone;
  setChildren(selectElement("#tone"), label);
  setChildren(selectElement("#sentence"), sentence);
  setChildren(selectElement("#age"), age);
}

export function renderMarketLinks(statuses, selectedMarket, view, isReachable) {
  const links = statuses.map(({ market, tone }) => {
    const attributes = {
      href: `#${new URLSearchParams(view ? { market, view } : { market })}`,
      "aria-current": String(market === selectedMarket),
      "data-tone": isReachable ? tone : "stale",
    };
    const label = isReachable ? TONE_LABELS[tone] : "Unreachable";
    return createElement("a", attributes, market, " ", createElement("small", {}, label));
  });
  setChildren(selectElement("#markets"), links);
}

export function renderUnreachable(reason, secondsSinceResponse) {
  const sentence = `The monitor cannot be reached (${reason}), so nothing here is current.`;
  const age = secondsSinceResponse && `Last response ${formatDuration(secondsSinceResponse)} ago`;
  setHeadline("stale", "Unreachable", sentence, age);
  document.title = "Unreachable · comove";
}

export function renderAddressError(sentence) {
  setHeadline("stale", "Not found", `${sentence} Choose a market above.`);
  document.title = "Not found · comove";
  selectElement("#simulated").hidden = true;
  setChildren(selectElement("#firing"));
}

// A title has the figures of the firing, which would contradict the current ones beside it.
function createActiveAlertItem(alert) {
  const title = `${formatAlertTime(alert)}: ${alert.title || alert.summary}`;
  const link = createAlertLink(alert.id, { "data-tone": getAlertTone(alert), title }, [
    createElement("span", { class: "swatch" }),
    createElement("b", {}, getAlertLabel(alert)),
  ]);
  return createElement("li", { "data-key": alert.id }, link);
}

/** Sort critical alerts first, and in each severity those on the whole market. */
function sortByUrgency(alerts) {
  const getRank = ({ severity, subject }) => 2 * SEVERITIES.indexOf(severity) + Boolean(subject);
  return alerts.toSorted((a, b) => getRank(a) - getRank(b) || a.name.localeCompare(b.name));
}

export function renderHeadline({ status, isDaily }) {
  const { market, tone, time, simulated, age_seconds: age } = status;
  const ages = [age === null ? "No trade yet" : `Newest data ${formatDuration(age)} old`];
  if (time) ages.push(`last ${status.block} block ${formatBlockTime(time, isDaily)} UTC`);
  setHeadline(tone, TONE_LABELS[tone], status.sentence, ages.join(" · "));
  const suffix = simulated && market !== "simulated" ? " (simulated)" : "";
  document.title = `${TONE_LABELS[tone]} · ${market}${suffix} · comove`;
  selectElement("#simulated").hidden = !simulated;
  setChildren(selectElement("#firing"), sortByUrgency(status.firing).map(createActiveAlertItem));
}
