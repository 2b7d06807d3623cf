# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml, market-rules.yml]
evaluation_interval: 1m

tests:
  - name: a failed scrape fires ComoveDown, and a removed target fires ComoveMissing
    interval: 1m
    input_series:
      - {series: 'up{job="comove", instance="a"}', values: 1x4 0x4 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: ComoveDown}
      - eval_time: 8m
        alertname: ComoveDown
        exp_alerts:
          - exp_labels: {job: comove, instance: a, severity: critical}
            exp_annotations: {summary: "comove at a cannot be scraped, so it may not be sending alerts."}
      - {eval_time: 9m, alertname: ComoveMissing}
      - eval_time: 16m
        alertname: ComoveMissing
        exp_alerts:
          - exp_labels: {job: comove, severity: critical}
            exp_annotations: {summary: Prometheus has no target for the comove job.}

  - name: a market is healthy while one replica is healthy
    interval: 1m
    input_series:
      - {series: 'comove_ready{market="healthy", instance="a"}', values: 0x90}
      - {series: 'comove_ready{market="healthy", instance="b"}', values: 1x90}
      - {series: 'comove_ready{market="unready", instance="a"}', values: 0x90}
      - {series: 'comove_ready{market="stalled", instance="a"}', values: 1x90}
      - {series: 'comove_block_overdue_seconds{market="healthy", instance="a"}', values: 0+60x90}
      - {series: 'comove_block_overdue_seconds{market="healthy", instance="b"}', values: 0x90}
      - {series: 'comove_block_overdue_seconds{market="unready", instance="a"}', values: 0+60x90}
      - {series: 'comove_block_overdue_seconds{market="stalled", instance="a"}', values: 0+60x90}
      - {series: 'comove_kafka_lag_records{market="healthy", instance="a", partition="0"}', values: 200000x90}
      - {series: 'comove_kafka_lag_records{market="healthy", instance="b", partition="0"}', values: 5x90}
      - {series: 'comove_kafka_lag_records{market="stalled", instance="a", partition="0"}', values: 60000x90}
      - {series: 'comove_kafka_lag_records{market="stalled", instance="a", partition="1"}', values: 60000x90}
    alert_rule_test:
      - eval_time: 40m
        alertname: ComoveNotReady
        exp_alerts:
          - exp_labels: {market: unready, severity: critical}
            exp_annotations: {summary: unready has had no live data for 30 minutes.}
      - eval_time: 40m
        alertname: ComoveBlocksOverdue
        exp_alerts:
          - exp_labels: {market: stalled, severity: critical}
            exp_annotations: {summary: "stalled receives trades but closes no block, so its risk is stale."}
      - eval_time: 40m
        alertname: ComoveKafkaLag
        exp_alerts:
          - exp_labels: {market: stalled, severity: warning}
            exp_annotations: {summary: "stalled is over 100,000 records behind in Kafka."}

  - name: a missing risk fires only after the warm-up
    interval: 1m
    input_series:
      - {series: 'comove_warm_up_blocks_left{market="new"}', values: 100x90}
      - {series: 'comove_warm_up_blocks_left{market="illiquid"}', values: 0x90}
      - {series: 'comove_warm_up_blocks_left{market="healthy"}', values: 0x90}
      - {series: 'comove_risk{market="healthy"}', values: 0.02x90}
    alert_rule_test:
      - eval_time: 70m
        alertname: ComoveNoRisk
        exp_alerts:
          - exp_labels: {market: illiquid, severity: warning}
            exp_annotations: {summary: "illiquid has no risk estimate, because too few of its symbols trade."}

  - name: detector failures, route failures and dropped trades fire
    interval: 1m
    input_series:
      - {series: 'comove_detector_failures_total{market="m", detector="state"}', values: 0x10 1x30}
      - {series: 'comove_detector_failures_total{market="m", detector="eigenvalue"}', values: 0x40}
      - {series: 'comove_route_up{instance="a", route="webhook-1"}', values: 0x40}
      - {series: 'comove_route_up{instance="a", route="webhook-2"}', values: 1x25 0x15}
      - {series: 'comove_trades_total{market="m"}', values: 0+100x40}
      - {series: 'comove_dropped_trades_total{market="m", reason="late"}', values: 0+10x40}
      - {series: 'comove_trades_total{market="n"}', values: 0+100x40}
      - {series: 'comove_dropped_trades_total{market="n", reason="duplicate"}', values: 0+50x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: ComoveDetectorFailing
        exp_alerts:
          - exp_labels: {market: m, detector: state, severity: warning}
            exp_annotations: {summary: The state detector failed on m; see the log.}
      - eval_time: 30m
        alertname: ComoveRouteFailing
        exp_alerts:
          - exp_labels: {instance: a, route: webhook-1, severity: critical}
            exp_annotations: {summary: comove at a cannot deliver alerts to webhook-1.}
      - eval_time: 30m
        alertname: ComoveDroppingTrades
        exp_alerts:
          - exp_labels: {market: m, severity: warning}
            exp_annotations: {summary: m drops over 5% of its trades.}

  - name: two replicas fire one market alert, and a simulated market's summary is marked
    interval: 1m
    input_series:
      - {series: 'comove_alert_firing{market="m", name="CrashPrecursor", instance="a"}', values: 0 1 1 0}
      - {series: 'comove_alert_firing{market="m", name="CrashPrecursor", instance="b"}', values: 0 1 1 0}
      - {series: 'comove_alert_firing{market="s", name="CrashPrecursor", instance="a"}', values: 0 1 1 0}
      - {series: 'comove_simulated{market="m", instance="a"}', values: 0x3}
      - {series: 'comove_simulated{market="m", instance="b"}', values: 0x3}
      - {series: 'comove_simulated{market="s", instance="a"}', values: 1x3}
    alert_rule_test:
      - eval_time: 2m
        alertname: CrashPrecursor
        exp_alerts:
          - exp_labels: {market: m, severity: critical}
            exp_annotations: {summary: The crash risk crossed this market's alert threshold.}
          - exp_labels: {market: s, severity: critical}
            exp_annotations: {summary: Simulated. The crash risk crossed this market's alert threshold.}
      - {eval_time: 3m, alertname: CrashPrecursor}

  - name: a user's rule fires UserAlert, and a built-in alert does not
    interval: 1m
    input_series:
      - {series: 'comove_alert_firing{market="m", name="BitcoinDrop"}', values: 0 1 1 0}
      - {series: 'comove_alert_firing{market="m", name="PortfolioRisk"}', values: 1x3}
      - {series: 'comove_simulated{market="m"}', values: 0x3}
    alert_rule_test:
      - eval_time: 2m
        alertname: UserAlert
        exp_alerts:
          - exp_labels: {market: m, name: BitcoinDrop, severity: warning}
            exp_annotations: {summary: Your alert BitcoinDrop is firing.}
      - {eval_time: 3m, alertname: UserAlert}
