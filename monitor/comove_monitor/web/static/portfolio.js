// Render a portfolio at the selected time: its risk, the contributions, stress tests and hedges.

import { fetchJson } from "./api.js";
import {
  createBar,
  createCaption,
  createCard,
  createDescriptions,
  createDisclosure,
  createSignedValue,
  createSymbolLink,
  createTable,
  createTile,
} from "./components.js";
import { createElement, selectElement, setChildren, setOptions } from "./dom.js";
import { createFieldTerm } from "./fields.js";
import {
  formatAmount,
  formatDecimal,
  formatNumber,
  formatRatio,
  formatShare,
  formatSignedAmount,
} from "./formatting.js";
import { createTerm } from "./glossary.js";
import { createSection, NotFoundError } from "./section.js";

const HOLDING_COUNT = 12;
const GROUP_SYMBOL_COUNT = 6;

export const describeHorizon = ({ days, level }) => `${days}-day, at ${formatNumber(100 * level)}%`;

// Rounded down, so that an incomplete coverage never reads as 100%.
export const describeCoverage = (coverage) =>
  `covers ${Math.floor(100 * coverage + 1e-6)}% of the holdings`;

const createShareCell = ({ share }) => [formatShare(share), createBar(share)];

function createSummary(report) {
  const { figures, coverage, uncovered } = report;
  const omissions = Object.entries(uncovered);
  return [
    figures &&
      createElement(
        "div",
        { class: "tiles" },
        createTile(
          createFieldTerm("portfolio_var"),
          formatAmount(figures.var),
          describeHorizon(report),
          describeCoverage(coverage),
        ),
        createTile(
          createFieldTerm("portfolio_expected_shortfall"),
          formatAmount(figures.expected_shortfall),
          `volatility ${formatAmount(figures.volatility)}`,
        ),
        createTile(
          createFieldTerm("portfolio_value"),
          formatAmount(figures.value),
          `gross ${formatAmount(figures.gross)}`,
        ),
        createTile(
          createFieldTerm("portfolio_profit"),
          createSignedValue(figures.profit, formatSignedAmount),
          [createTerm("beta"), ` ${formatDecimal(figures.beta)}`],
        ),
        createTile(
          createTerm("effective_bets", "Effective bets"),
          formatDecimal(figures.effective_bets),
          `${formatShare(report.supermolecule_share)} in the supermolecule`,
        ),
      ),
    (omissions.length > 0 || !figures) &&
      createCard(
        "uncovered",
        createTerm("coverage", figures ? "Not covered" : "No holding is covered yet"),
        createElement("dl", {}, createDescriptions(omissions)),
      ),
  ];
}

function createContributions({ holdings }) {
  const columns = [
    ["Holding", (row) => createSymbolLink(row.symbol)],
    ["Value", (row) => formatAmount(row.value)],
    ["Value at risk", (row) => formatAmount(row.var)],
    ["Share of risk", createShareCell],
  ];
  const createPart = (label, rows) => createTable(label, columns, rows, (row) => row.symbol);
  const others = holdings.slice(HOLDING_COUNT);
  return createCard(
    "contributions",
    createTerm("contribution", "Contributions"),
    createPart("Largest contributions", holdings.slice(0, HOLDING_COUNT)),
    others.length > 0 &&
      createDisclosure(
        "others",
        `${formatNumber(others.length)} more`,
        createPart("Other contributions", others),
      ),
  );
}

function createGroups({ by_molecule: molecules, by_component: components }) {
  const listSymbols = ({ symbols }) =>
    symbols.slice(0, GROUP_SYMBOL_COUNT).join(", ") +
    (symbols.length > GROUP_SYMBOL_COUNT ? ` and ${symbols.length - GROUP_SYMBOL_COUNT} more` : "");
  const createPart = (term, label, rows) => {
    const columns = [
      [createTerm(term, label), ({ number }) => (number ? String(number) : "The rest")],
      ["Holdings", listSymbols, "text"],
      ["Share of risk", createShareCell],
    ];
    return rows.length > 0 && createTable(`Risk by ${term}`, columns, rows);
  };
  return createCard(
    "risk-groups",
    "Risk by group",
    createPart("molecule", "Molecule", molecules),
    createPart("component", "Component", components),
  );
}

function createStressTests({ figures, stressed_var: stressedVar, worst_days: days }) {
  const columns = [
    ["The market's worst days", (row) => row.date],
    ["Market", (row) => createSignedValue(row.market_return)],
    ["These holdings", (row) => createSignedValue(-row.loss, formatSignedAmount)],
  ];
  if (days.some((row) => row.estimated_share)) {
    columns.push([createTerm("estimated", "Estimated"), (row) => formatShare(row.estimated_share)]);
  }
  const stress = [
    createTerm("stressed_var", "Stressed value at risk"),
    ": ",
    createElement("b", {}, formatAmount(stressedVar)),
    figures.var > 0 && `, ${formatRatio(stressedVar / figures.var)} the value at risk`,
  ];
  return createCard(
    "stress",
    "Stress tests",
    stressedVar === null
      ? createCaption("The history is too short to stress the correlations.")
      : createElement("p", {}, stress),
    days.length > 0 && createTable("Worst days", columns, days),
  );
}

function createHedges({ hedges }) {
  const columns = [
    ["Trade", (row) => [row.value < 0 ? "Sell " : "Buy ", createSymbolLink(row.symbol)]],
    ["Amount", (row) => formatAmount(Math.abs(row.value))],
    ["Units", (row) => formatNumber(Math.abs(row.quantity)), "optional"],
    ["Volatility removed", (row) => createShareCell({ share: row.volatility_reduction })],
  ];
  const table = hedges.length > 0 && createTable("Hedges", columns, hedges, (row) => row.symbol);
  const caption = table
    ? "Each is an alternative to the others. Costs are not included."
    : "No single trade lowers the risk much.";
  return createCard("hedges", createTerm("hedge", "Hedges"), table, createCaption(caption));
}

export function createPortfolioUpdater() {
  const [section, details] = [selectElement("#portfolio"), selectElement("#portfolio-details")];
  const select = selectElement("select", section);
  const updateSection = createSection(section, {
    getQuery: ({ state }) => state.portfolio,
    getVersion: ({ time, status }) => time ?? status.portfolios,
    async load({ market, time, state, status }) {
      if (!status.portfolios.length) {
        throw new NotFoundError(
          "This market has no holdings. Start the monitor with --holdings FILE to see their risk.",
        );
      }
      const { portfolios } = time ? await fetchJson("portfolio", { market, time }) : status;
      const report = portfolios.find(({ name }) => name === (state.portfolio ?? ""));
      if (!report)
        throw new NotFoundError(
          `There is no portfolio named “${state.portfolio ?? ""}” at this time.`,
        );
      return report;
    },
    render(report) {
      const creators = report.figures
        ? [createContributions, createHedges, createStressTests, createGroups]
        : [];
      setChildren(
        details,
        creators.map((create) => create(report)),
      );
      return createSummary(report);
    },
    clear: () => setChildren(details),
  });
  return (context) => {
    const options = context.status.portfolios.map(({ name }) => [name, name || "All holdings"]);
    setOptions(select, options, context.state.portfolio ?? "");
    select.hidden = options.length < 2 && !context.state.portfolio;
    updateSection(context);
  };
}
