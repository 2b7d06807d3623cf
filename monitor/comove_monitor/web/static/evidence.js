// Format an alert's evidence: each key gets a label, a unit and, if it is a term, a definition.

import {
  createDescriptions,
  createDisclosure,
  createSymbolLink,
  createSymbolList,
  createTable,
} from "./components.js";
import { createElement } from "./dom.js";
import { describeField } from "./fields.js";
import {
  capitalizeText,
  formatAmount,
  formatBlocks,
  formatDecimal,
  formatIdentifier,
  formatNumber,
  formatPercent,
  formatPrice,
  formatRatio,
  formatReturn,
  formatShare,
  formatSignedAmount,
  formatTimestamp,
} from "./formatting.js";
import { createTerm } from "./glossary.js";

// Markers in place of a format function.
const [SYMBOLS, OMITTED] = [Symbol("symbols"), Symbol("omitted")];
const FRACTION_MEASURES = /^(symbol_return|symbol_volatility|agreement|risk|drawdown|\w+_share)$/;
const formatTime = (time) => `${formatTimestamp(time)} UTC`;
const formatState = (state) => `state ${state}`;
const translate = (texts) => (value) => texts[value] ?? value;

/** By key: [label, format, term]. A key with a prefix applies to that alert or parent key only. */
const KEYS = new Map(
  Object.entries({
    risk: ["Crash risk", formatPercent, "risk"],
    previous_risk: ["Risk at the last message", formatPercent],
    peak_risk: ["Highest risk", formatPercent],
    base_rate: ["Base rate", formatPercent, "base_rate"],
    score: ["Score", formatDecimal, "score"],
    threshold: ["Threshold", formatNumber, "threshold"],
    "CrashPrecursor.threshold": ["Threshold", formatPercent, "threshold"],
    "MarketFalling.threshold": ["Threshold", formatPercent, "threshold"],
    "FallEscalation.threshold": ["Threshold", formatPercent, "threshold"],
    "PortfolioRisk.score": ["Risk, over its 20-day mean", formatRatio],
    "PortfolioRisk.threshold": ["Threshold", formatRatio, "threshold"],
    volatility_surge: ["Volatility, over its usual level", formatRatio],
    drawdown: ["Index below its high", formatPercent, "drawdown"],
    phase: ["Market phase", formatIdentifier],
    crash_depth: ["A crash is a fall of", formatShare],
    crash_horizon_blocks: ["Crash horizon", formatBlocks],
    validated: ["Validated for this kind of market"],
    driver: ["Main cause"],
    odds_factors: ["Effect on the odds of a crash"],
    "odds_factors.volatility": ["Volatility", formatRatio],
    "odds_factors.drawdown": ["Drawdown", formatRatio, "drawdown"],
    record: ["Track record at that time"],
    "record.source": [
      "Measured on",
      (source) => (source === "market" ? "this market" : "the reference panels"),
    ],
    "record.alerts": ["Warnings"],
    "record.followed": ["Followed by a crash"],
    also_firing: ["Also firing"],
    outcome: [
      "Outcome",
      translate({
        open: "not known yet",
        crash: "a crash followed",
        "no crash": "no crash followed",
      }),
    ],
    fall: ["Fall of the index", formatPercent],
    deepest_fall: ["Deepest fall", formatPercent],
    crash: ["Deep enough to be a crash"],
    blocks: ["Since it fired", formatBlocks],
    peak: ["Highest score", formatDecimal],
    tested_symbols: ["Symbols tested"],
    state: ["State at that block", formatState, "state"],
    "CrashPrecursor.symbols": ["Symbols that drive the volatility", SYMBOLS],
    "RiskEscalation.symbols": ["Symbols that drive the volatility", SYMBOLS],
    fired_at: ["Warning fired", formatTime],
    start: ["From", formatTime],
    end: ["To", formatTime],
    since: ["Since", formatTime],
    resolved: ["Resolved", formatTime],
    index_change: ["Change of the index", formatReturn],
    index_return: ["Return of the index", formatReturn],
    recent_blocks: ["Measured over the last", formatBlocks],
    symbols: ["Symbols", SYMBOLS],
    symbol: ["Symbol", SYMBOLS],
    leaders: ["Leading symbols", SYMBOLS],
    joined: ["Joined the supermolecule", SYMBOLS],
    left: ["Left it", SYMBOLS],
    core: ["Its core", SYMBOLS],
    ahead: ["Leaders", SYMBOLS],
    behind: ["Laggards", SYMBOLS],
    sector_ahead: ["Leading sector"],
    sector_behind: ["Lagging sector"],
    share: ["Share", formatShare],
    earlier_share: ["Usual share", formatShare],
    "EigenvalueJump.share": ["Common factor's share of the variance", formatShare],
    "MarketStateTransition.share": ["Share of the time in this state", formatShare],
    supermolecule_share: ["Supermolecule", formatShare, "supermolecule_share"],
    supermolecule_size: ["Symbols in the supermolecule"],
    supermolecule_growth: ["Symbols gained", formatSignedAmount],
    top_eigenvalue_share: ["Top eigenvalue's share", formatShare, "top_eigenvalue_share"],
    eigenvalue_edge: ["Top eigenvalue of pure noise", formatDecimal],
    agreement: ["Sign agreement", formatShare, "agreement"],
    earlier_agreement: ["Usual sign agreement", formatShare],
    earlier_size: ["Earlier size of the supermolecule"],
    "SupermoleculeGrowth.size": ["Symbols in the supermolecule"],
    level: ["Agreement that members need", formatShare],
    kind: [
      "Kind of change",
      translate({
        shift: "one state has become more frequent",
        rotation: "a sudden rotation between groups",
      }),
    ],
    "MarketStateTransition.size": ["Size, over the usual size", formatRatio],
    reversed: ["Opposite to the state's pattern"],
    to: ["New state", formatState, "state"],
    label: ["Its pattern"],
    move: ["Move", formatReturn],
    price: ["Price", formatPrice],
    earlier_price: ["Earlier price", formatPrice],
    weight: ["Share of your holdings", formatPercent],
    depeg: ["Lost its peg"],
    split_factor: ["Resembles a split of", (factor) => `${formatNumber(factor)} for 1`],
    measure: ["Measure", (name) => describeField(name).label],
    direction: ["Fires when the value is", (direction) => `${direction} the threshold`],
    portfolio: ["Your holdings"],
    var: ["Value at risk", formatAmount, "portfolio_var"],
    expected_shortfall: ["Expected shortfall", formatAmount, "portfolio_expected_shortfall"],
    stressed_var: ["Stressed value at risk", formatAmount, "stressed_var"],
    effective_bets: ["Effective bets", formatDecimal, "effective_bets"],
    coverage: ["Coverage", formatPercent, "coverage"],
    inside: ["Holdings in the supermolecule", SYMBOLS],
    "portfolio.volatility": ["Volatility", formatAmount, "portfolio_volatility"],
    "portfolio.value": ["Net value", formatAmount, "portfolio_value"],
    "portfolio.gross": ["Gross value", formatAmount],
    "portfolio.profit": ["Profit of the last day", formatSignedAmount],
    "portfolio.beta": ["Beta", formatDecimal, "beta"],
    "portfolio.risk_ratio": ["Risk, over its 20-day mean", formatRatio],
    "portfolio.level": ["Confidence level", formatPercent],
    "portfolio.days": ["Horizon in days"],
    "portfolio.supermolecule_share": ["Share in the supermolecule", formatShare],
    "portfolio.uncovered": ["Not covered"],
    "portfolio.holdings": ["Largest contributions", undefined, "contribution"],
    "portfolio.hedges": ["Hedges", undefined, "hedge"],
    "holdings.value": ["Value", formatAmount],
    "holdings.volatility": ["Volatility", formatAmount],
    "hedges.value": ["Trade", formatSignedAmount],
    volatility_reduction: ["Volatility removed", formatShare],
    "alerts.id": ["", OMITTED],
    "alerts.status": ["", OMITTED],
  }),
);

function describeKey(scope, key) {
  const fallback = [capitalizeText(formatIdentifier(key))];
  const [label, format, term] = KEYS.get(`${scope}.${key}`) ?? KEYS.get(key) ?? fallback;
  return { key, heading: createTerm(term, label), format };
}

const describeKeys = (scope, object) =>
  Object.keys(object)
    .map((key) => describeKey(scope, key))
    .filter(({ format }) => format !== OMITTED);

const isObject = (value) => typeof value === "object" && value !== null;

function formatValue(value, { key, format }, linkChanges) {
  if (value === null) return "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return formatArray(value, { key, format }, linkChanges);
  if (isObject(value)) {
    const list = formatEvidence(key, value, linkChanges);
    return key === "portfolio" ? createDisclosure(key, "Their risk at that time", list) : list;
  }
  if (format === SYMBOLS && typeof value === "string") return createSymbolLink(value, linkChanges);
  if (typeof format === "function") {
    try {
      return format(value);
    } catch {
      // A user's detector may use a known key for a value of another type.
    }
  }
  return typeof value === "number" ? formatNumber(value) : value;
}

function formatArray(items, { key, format }, linkChanges) {
  if (items.length && items.every(isObject)) {
    const columns = describeKeys(key, items[0]).map((column) => [
      column.heading,
      (item) => formatValue(item[column.key] ?? null, column, linkChanges),
    ]);
    return createTable(formatIdentifier(key), columns, items);
  }
  if (format === SYMBOLS) return createSymbolList(items.map(String), linkChanges);
  return (
    items.map((item) => (typeof item === "number" ? formatNumber(item) : item)).join(", ") || "none"
  );
}

const isEmpty = (value) => value === null || value.length === 0;

/** Return a description list. `scope` is the alert's name, and `linkChanges` apply to symbols. */
export function formatEvidence(scope, evidence, linkChanges) {
  const isRuleValue = ({ key }) => evidence.measure && ["value", "threshold"].includes(key);
  // A rule on a change has another unit than its measure, so only these are known to be fractions.
  const formatRuleValue = FRACTION_MEASURES.test(evidence.measure) ? formatPercent : formatNumber;
  const pairs = describeKeys(scope, evidence)
    .filter(({ key }) => !isEmpty(evidence[key]))
    .map((entry) => (isRuleValue(entry) ? { ...entry, format: formatRuleValue } : entry))
    .map((entry) => [entry.heading, formatValue(evidence[entry.key], entry, linkChanges)]);
  return createElement("dl", {}, createDescriptions(pairs));
}
