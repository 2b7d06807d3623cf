// Render the user's rules with their current state.

import { createBadge, createCaption, createTable } from "./components.js";
import { createElement, selectElement, setChildren } from "./dom.js";
import { createAlertLink, getAlertTone } from "./episodes.js";
import { formatBlockTime, MISSING } from "./formatting.js";
import { createLink } from "./state.js";

const STATES = {
  ok: ["calm", "not firing"],
  pending: ["caution", "pending"],
  warming: ["warming", "warming up"],
  no_value: ["stale", "no value"],
};

export function renderRules({ status, isDaily, isReachable }) {
  const createStateCell = (rule) => {
    const alert = status.firing.find(({ name }) => name === rule.name);
    const [tone, label] = STATES[rule.state] ?? [getAlertTone(rule), rule.state];
    const badge = isReachable ? createBadge(tone, label) : createBadge("stale", "unknown");
    const note = rule.reason ?? (rule.since && `since ${formatBlockTime(rule.since, isDaily)}`);
    return [
      alert ? createAlertLink(alert.id, {}, badge) : badge,
      note && createElement("p", { class: "caption" }, note),
    ];
  };
  const columns = [
    [
      "Rule",
      ({ name, condition }) => [
        createLink({ view: "alerts", name }, {}, name),
        createCaption(condition),
      ],
    ],
    ["State", createStateCell, "text"],
    ["Value", (rule) => rule.value_text ?? MISSING],
    ["Threshold", (rule) => `${rule.direction} ${rule.threshold_text}`, "optional"],
    ["Severity", (rule) => rule.severity, "optional"],
  ];
  const children = status.rules.length
    ? [
        createTable("Rules", columns, status.rules, (rule) => rule.name),
        createCaption(
          "A rule is pending while its condition holds, but has not yet held for its duration.",
        ),
      ]
    : createCaption(
        "This market has no rules. Add [[rules]] to the configuration file to get alerts on your own conditions.",
      );
  setChildren(selectElement("#rules .content"), children);
}
