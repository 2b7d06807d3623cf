// Render the main figures of the reading at the selected time.

import { createTile } from "./components.js";
import { selectElement } from "./dom.js";
import { createFieldTerm, describeField } from "./fields.js";
import { formatCount, formatPercent } from "./formatting.js";
import { createTerm } from "./glossary.js";
import { fetchReading } from "./time_selection.js";
import { describeCoverage, describeHorizon } from "./portfolio.js";
import { createSection } from "./section.js";

function createTiles(
  { reading, provisional },
  { status: { crash, portfolios, state_labels: stateLabels } },
) {
  const createFieldTile = (name, ...lines) => {
    const { format } = describeField(name);
    const provisionalValue = provisional?.reading[name];
    const footer = provisionalValue != null && [
      createTerm("provisional"),
      ` ${format(provisionalValue)}`,
    ];
    return createTile(createFieldTerm(name), format(reading[name]), ...lines, footer);
  };
  const caveat = crash?.validated ? "" : " (not validated for this market)";
  const baseRate = [
    "against a ",
    createTerm("base_rate", "base rate"),
    ` of ${formatPercent(reading.base_rate)}`,
  ];
  const coverage = reading.portfolio_coverage;
  return [
    createFieldTile(
      "risk",
      crash && `of ${crash.meaning}${caveat}`,
      reading.base_rate != null && baseRate,
    ),
    createFieldTile("supermolecule_share", `of ${formatCount(reading.symbols ?? 0, "symbol")}`),
    createFieldTile("top_eigenvalue_share", "of the variance"),
    createFieldTile("state", stateLabels[reading.state]),
    createFieldTile(
      "index",
      reading.drawdown != null && `${formatPercent(reading.drawdown)} below its high`,
    ),
    portfolios.length > 0 &&
      createFieldTile(
        "portfolio_var",
        describeHorizon(portfolios[0]),
        coverage != null && describeCoverage(coverage),
      ),
  ];
}

export const createTilesUpdater = () =>
  createSection(selectElement("#tiles"), {
    getVersion: ({ time, status }) => time ?? [status.time, status.reading, status.provisional],
    load: (context) => (context.time ? fetchReading(context) : context.status),
    render: createTiles,
  });
