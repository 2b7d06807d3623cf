// The label, the formats and the related alerts of each reading field.

import * as formats from "./formatting.js";
import { createTerm } from "./glossary.js";

// `format` formats text, and `tickFormat` is its equivalent for Plotly.
const SHARE = { format: formats.formatShare, tickFormat: ".0%" };
const PERCENT = { format: formats.formatPercent, tickFormat: ".1~%" };
const DECIMAL = { format: formats.formatDecimal, tickFormat: ".2~f" };
const AMOUNT = { format: formats.formatAmount, tickFormat: ",.4~r" };
const SCORE = { ...DECIMAL, term: "score" };

const FIELDS = new Map(
  Object.entries({
    index: { label: "Index", color: "text", alert: "MarketFalling", isLevel: true },
    price: { label: "Price", color: "text", tickFormat: ",.6~r", isLevel: true },
    risk: {
      label: "Crash risk",
      ...PERCENT,
      color: "red",
      alert: "CrashPrecursor",
      reference: "base_rate",
    },
    base_rate: { label: "Base rate", ...PERCENT },
    drawdown: { label: "Drawdown", ...PERCENT },
    supermolecule_share: { label: "Supermolecule", ...SHARE, alert: "SupermoleculeGrowth" },
    top_eigenvalue_share: { label: "Top eigenvalue", ...SHARE, alert: "EigenvalueJump" },
    state: { label: "State", tickFormat: "d", alert: "MarketStateTransition", isCategory: true },
    supermolecule_score: { label: "Supermolecule score", ...SCORE, alert: "SupermoleculeGrowth" },
    eigenvalue_score: { label: "Eigenvalue score", ...SCORE, alert: "EigenvalueJump" },
    state_score: { label: "State score", ...SCORE, alert: "MarketStateTransition" },
    mean_correlation: { label: "Mean correlation", ...DECIMAL },
    mean_agreement: { label: "Mean agreement", ...SHARE, isLevel: true },
    absorption_ratio: { label: "Absorption ratio", ...SHARE, isLevel: true },
    turbulence: { label: "Turbulence", ...DECIMAL },
    portfolio_var: {
      label: "Value at risk",
      ...AMOUNT,
      color: "red",
      alert: "PortfolioRisk",
      reference: "portfolio_expected_shortfall",
    },
    portfolio_expected_shortfall: { label: "Expected shortfall", ...AMOUNT },
    portfolio_profit: { label: "Profit of the last day", ...AMOUNT, color: "text" },
    portfolio_value: { label: "Net value", ...AMOUNT, color: "text", isLevel: true },
  }),
);

/** Describe the field `name`. That of a named portfolio ends with a dot and the portfolio's name. */
export function describeField(name) {
  const [baseName] = name.split(".");
  const suffix = name.slice(baseName.length);
  const field = {
    label: formats.capitalizeText(formats.formatIdentifier(baseName)),
    format: formats.formatNumber,
    tickFormat: ",.4~r",
    color: "blue",
    term: baseName,
    ...FIELDS.get(baseName),
  };
  const label = suffix ? `${field.label} of ${suffix.slice(1)}` : field.label;
  const reference = field.reference && field.reference + suffix;
  return { ...field, name, label, reference, subject: suffix.slice(1) };
}

export function createFieldTerm(name) {
  const { term, label } = describeField(name);
  return createTerm(term, label);
}
