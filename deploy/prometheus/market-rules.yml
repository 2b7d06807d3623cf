# Market alerts derived from the metrics, for a monitor that cannot reach Alertmanager. They include
# no evidence. Do not combine them with `--notify alertmanager://`, which would duplicate each alert.
groups:
  - name: comove-markets
    rules:
      # 1 for a real market and 2 for a simulated one, while the alert fires.
      - record: market_name:comove_alert_firing:max
        expr: |
          max by (market, name) (comove_alert_firing == 1)
          + on (market) group_left max by (market) (comove_simulated)

      - alert: CrashPrecursor
        expr: max by (market) (market_name:comove_alert_firing:max{name="CrashPrecursor"})
        labels: {severity: critical}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The crash risk crossed this market's alert threshold."

      - alert: MarketFalling
        expr: max by (market) (market_name:comove_alert_firing:max{name="MarketFalling"})
        labels: {severity: critical}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The market has fallen sharply."

      - alert: SymbolMove
        expr: max by (market) (market_name:comove_alert_firing:max{name="SymbolMove"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}A held or named symbol has made an extreme move."

      - alert: FeedStale
        expr: max by (market) (market_name:comove_alert_firing:max{name="FeedStale"})
        labels: {severity: critical}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The feed is stale, so no market alert can fire."

      - alert: SupermoleculeGrowth
        expr: max by (market) (market_name:comove_alert_firing:max{name="SupermoleculeGrowth"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The share of symbols in the supermolecule rose sharply."

      - alert: EigenvalueJump
        expr: max by (market) (market_name:comove_alert_firing:max{name="EigenvalueJump"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The top eigenvalue's share of the variance rose sharply."

      - alert: MarketStateTransition
        expr: max by (market) (market_name:comove_alert_firing:max{name="MarketStateTransition"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The market has changed its state."

      - alert: ConfigInvalid
        expr: max by (market) (market_name:comove_alert_firing:max{name="ConfigInvalid"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}A reload failed, so the previous settings are in use."

      - alert: RuleInactive
        expr: max by (market) (market_name:comove_alert_firing:max{name="RuleInactive"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}One of your rules has no value, so it cannot fire."

      - alert: PortfolioRisk
        expr: max by (market) (market_name:comove_alert_firing:max{name="PortfolioRisk"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The risk of your holdings has jumped."

      - alert: HoldingsInvalid
        expr: max by (market) (market_name:comove_alert_firing:max{name="HoldingsInvalid"})
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}The holdings file is invalid, so the last valid one is in use."

      # The alert of one of your rules or detectors. Route by its `name` label.
      - alert: UserAlert
        expr: |
          market_name:comove_alert_firing:max{
            name!~"CrashPrecursor|MarketFalling|SymbolMove|FeedStale|SupermoleculeGrowth|EigenvalueJump",
            name!~"MarketStateTransition|ConfigInvalid|RuleInactive|PortfolioRisk|HoldingsInvalid"
          }
        labels: {severity: warning}
        annotations:
          summary: "{{ if eq $value 2.0 }}Simulated. {{ end }}Your alert {{ $labels.name }} is firing."
