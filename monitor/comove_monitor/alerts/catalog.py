"""The recommended action for each alert and notice. docs/alerts.md has the same text."""

ADVICE = frozendict(
    CrashPrecursor="Compare the risk with the base rate and the track record, then review your "
    "exposure. Most warnings are not followed by a crash.",
    RiskEscalation="Review your exposure again, even if you have dealt with the first warning.",
    CrashOutcome="Nothing. It adds to the track record of the warning.",
    MarketFalling="Confirm the prices at the venue, then check your margin and open orders.",
    FallEscalation="Check your margin and open orders again.",
    SymbolMove="Look for news or a split. After a split, correct the quantity in your holdings.",
    SymbolMoveEscalation="Check the position again.",
    PortfolioRisk="Open the page for the largest contributions to the risk, and for hedges.",
    EigenvalueJump="Expect less diversification, and check your weight in the named symbols.",
    SupermoleculeGrowth="Check whether your hedges are among the symbols that joined.",
    MarketStateTransition="Compare your holdings with the leaders and the laggards.",
    FeedStale="Read the reason, then check the venue or broker and the network. No other market "
    "alert can fire meanwhile.",
    DataLoss="Fix the cause that it names. The readings lack that data.",
    HoldingsInvalid="Correct the holdings file. The last valid version is still in use.",
    RuleInactive="Correct the symbol or the portfolio that the rule names, or remove the rule.",
    ConfigInvalid="Correct the file, and send SIGHUP again. The previous settings remain in use.",
    OutageSummary="Read the alerts that it lists, and find the cause of the outage in the log.",
    MonitorStarted="If you did not start the monitor, read the log for why it stopped.",
    MonitorStopped="Fix the cause that it names, and start the monitor again.",
    DailyDigest="Nothing. If it does not arrive, check that the monitor is running.",
    TestAlert="Nothing. It shows that the route works.",
)

_PARENT_NAMES = frozendict(
    RiskEscalation="CrashPrecursor",
    CrashOutcome="CrashPrecursor",
    FallEscalation="MarketFalling",
    SymbolMoveEscalation="SymbolMove",
)


def get_parent_name(name: str) -> str:
    """Return the name of the alert that the notice `name` follows up, or else `name`."""
    return _PARENT_NAMES.get(name, name)
