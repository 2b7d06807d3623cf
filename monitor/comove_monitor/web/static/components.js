// Elements that several sections share: tiles, tables, description lists and links to symbols.

import { createElement } from "./dom.js";
import { formatReturn } from "./formatting.js";
import { createLink } from "./state.js";

export const createCaption = (...children) => createElement("p", { class: "caption" }, children);

export const createCard = (id, title, ...children) =>
  createElement("section", { id, class: "card" }, createElement("h2", {}, title), children);

export const createBadge = (tone, text) =>
  createElement("span", { class: "badge", "data-tone": tone }, text);

export const createTile = (title, value, ...lines) =>
  createElement(
    "div",
    { class: "tile" },
    createElement("h2", {}, title),
    createElement("b", {}, value),
    lines.filter(Boolean).map((line) => createElement("p", {}, line)),
  );

/** Create the children of a description list from [term, description] pairs. */
export const createDescriptions = (pairs) =>
  pairs.map(([term, text]) => [createElement("dt", {}, term), createElement("dd", {}, text)]);

/** Create a `<details>`. Its open state persists for as long as `key` is unchanged. */
export const createDisclosure = (key, summary, children, open = false) =>
  createElement(
    "details",
    { "data-key": key, open: open && "" },
    createElement("summary", {}, summary),
    children,
  );

/**
 * Create a table. Each column is [heading, getCell, className], and the first identifies the row.
 * The class "text" aligns a column to the left, and "optional" hides it on a phone.
 */
export function createTable(label, columns, rows, getKey = () => null) {
  const headings = columns.map(([heading, , className]) =>
    createElement("th", { scope: "col", class: className }, heading),
  );
  const createRow = (row) =>
    createElement(
      "tr",
      { "data-key": getKey(row) },
      columns.map(([, getCell, className], index) =>
        createElement(
          index ? "td" : "th",
          { scope: !index && "row", class: className },
          getCell(row),
        ),
      ),
    );
  const table = createElement(
    "table",
    {},
    createElement("thead", {}, createElement("tr", {}, headings)),
    createElement("tbody", {}, rows.map(createRow)),
  );
  const attributes = { class: "scroll", tabindex: 0, role: "group", "aria-label": label };
  return createElement("div", attributes, table);
}

const getSignClass = (value) => (value > 0 ? "up" : value < 0 ? "down" : "");

export const createSignedValue = (value, format = formatReturn) =>
  createElement("span", { class: getSignClass(value) }, format(value));

/** Create a bar whose length is `fraction`, in absolute value, of the full width. */
export function createBar(fraction, isSigned = false) {
  const style = `--fraction: ${Math.min(100, Math.abs(100 * fraction) || 0).toFixed(0)}%`;
  return createElement("span", { class: `bar ${isSigned ? getSignClass(fraction) : ""}`, style });
}

/** Create a link to a symbol. `changes` are applied to the state as well. */
export const createSymbolLink = (symbol, changes = {}) =>
  createLink({ view: "symbols", symbol, alert: null, search: null, ...changes }, {}, symbol);

export function createSymbolList(symbols, changes = {}) {
  if (!symbols.length) return "none";
  const items = symbols.map((symbol) =>
    createElement("li", { "data-key": symbol }, createSymbolLink(symbol, changes)),
  );
  return createElement("ul", { class: "chips" }, items);
}
