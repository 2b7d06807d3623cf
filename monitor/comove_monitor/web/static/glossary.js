// The definition of each term, shown in a popover anchored to the term's button.

import { createElement, selectElement, setChildren } from "./dom.js";

const DEFINITIONS = new Map(
  Object.entries({
    block:
      "One interval of the market's clock. It is labelled by its end, and its price is its last trade.",
    window:
      "The latest blocks, from which co-movement is measured. The short window reacts sooner, and the long one has less noise.",
    provisional: "What the open block would produce if it ended now. It fires no detector's alert.",
    risk: "The estimated probability that a crash follows within the horizon. Read it against the base rate.",
    base_rate: "The share of past blocks that a crash followed: the risk of an average block.",
    index: "All symbols with equal weights, from 100 at the first block.",
    drawdown: "How far the index is below its high of the last crash horizon.",
    supermolecule_share:
      "The largest group of symbols in which every pair usually moves the same way, as a share of all symbols. As it grows, fewer symbols diversify each other.",
    top_eigenvalue_share:
      "The share of all variance that the strongest common factor explains. Near 100%, the market moves as one.",
    state:
      "A recurring pattern of which symbols lead and which lag. The numbers are only labels, and 0 means no pattern.",
    score:
      "How unusual the latest blocks are to a detector. Its alert fires when the score exceeds the threshold.",
    threshold: "The value at which the alert fires.",
    mean_correlation: "The mean Pearson correlation over all pairs of symbols in the short window.",
    mean_agreement:
      "The mean sign agreement over all pairs of symbols. Unrelated symbols give 50%.",
    absorption_ratio:
      "The share of the variance that the largest principal components explain. A high value means that few factors drive the market.",
    turbulence:
      "How unusual the block's returns are, given the usual volatilities and correlations.",
    agreement:
      "The share of blocks in which two symbols moved the same way, of those in which both moved. Unrelated symbols give 50%.",
    pearson:
      "The correlation of two symbols' returns: 1 if they move in proportion, 0 if unrelated, -1 if opposite.",
    heat_map:
      "One cell per pair of symbols, with similar symbols adjacent. Columns have the order of the rows. A red square on the diagonal is a group that moves together.",
    spectrum:
      "The strength of each independent factor in the correlations, largest first. Only those above the edge of shuffled returns differ from noise.",
    molecule:
      "An atom is a few symbols that move together more than chance allows. A molecule is a group of atoms that are bound to each other.",
    cluster:
      "A group in which every pair usually moves the same way. The largest cluster of the short window is the supermolecule.",
    volatility: "The standard deviation of the return per block, in the window.",
    loading: "The correlation of the symbol with the market's mean return.",
    beta: "The expected move, per unit of the market's move.",
    portfolio_var:
      "The loss over the horizon that is exceeded only with the remaining probability: on 1 day in 100 at 99%. Amounts are in the holdings' currency.",
    portfolio_expected_shortfall: "The mean loss when the value at risk is exceeded.",
    portfolio_volatility: "The standard deviation of the profit over the horizon.",
    portfolio_profit: "What the positions gained over the last trading day.",
    portfolio_value: "Long positions minus short positions. The gross value is their sum.",
    effective_bets:
      "The number of independent positions of equal risk that would be as diversified.",
    coverage: "The share of the gross value that the figures include.",
    contribution:
      "A position's share of the portfolio's variance. The shares sum to 100%, and a hedge has a negative one.",
    component:
      "An independent factor of the holdings' correlations, named by the holdings that weigh most in it.",
    stressed_var:
      "The value at risk with today's volatilities and the worst correlations of any past window.",
    estimated:
      "The share of the holdings that was not listed on that day. Its return is estimated from its beta.",
    hedge:
      "The one trade in a symbol that lowers the portfolio's volatility most. The hedges are alternatives, and their effects do not add up.",
    time_in_alarm: "The share of the stored history during which the alert was active.",
    followed_by_crash:
      "Of the firings whose horizon has passed, those that a crash followed. An alert is informative only if this exceeds the share for all blocks.",
    worst_return:
      "The index's lowest point within the horizon after a firing; the median over all firings.",
    CrashPrecursor: "The risk of a crash is unusually high for this market.",
    MarketFalling: "The index has fallen sharply. This reports a fact, and is no forecast.",
    SymbolMove: "A held or named symbol has made an extreme move, or has lost its peg.",
    PortfolioRisk: "The risk of your holdings has risen sharply.",
    EigenvalueJump: "The market's common factor has become much stronger.",
    SupermoleculeGrowth: "The largest group of symbols that move together has grown.",
    MarketStateTransition: "The market has changed its state: other symbols lead and lag.",
    FeedStale: "No data arrives while the market is open.",
    HoldingsInvalid: "The holdings file was edited and cannot be read.",
    ConfigInvalid: "A reload of the configuration has found an error.",
    RuleInactive: "One of your rules has no value, so it cannot fire.",
    OutageSummary: "What happened while the monitor or its feed was down.",
  }),
);

/** Return `label` as a button that shows the definition of `term`, or as text if there is none. */
export function createTerm(term, label = term, definition = DEFINITIONS.get(term)) {
  if (!definition) return label;
  const attributes = { class: "term", popovertarget: "definition", "data-definition": definition };
  return createElement("button", attributes, label);
}

export function initializeGlossary() {
  for (const element of document.querySelectorAll("[data-term]")) {
    element.replaceWith(createTerm(element.dataset.term, element.textContent));
  }
  const popover = selectElement("#definition");
  addEventListener("click", (event) => {
    const source = event.target.closest(".term");
    // The default action closes the popover of the same term.
    const isOpen = popover.matches(":popover-open");
    if (!source || (isOpen && popover.textContent === source.dataset.definition)) return;
    event.preventDefault();
    popover.hidePopover();
    setChildren(popover, source.dataset.definition);
    popover.showPopover({ source });
  });
}
