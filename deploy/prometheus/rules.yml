# Health of the monitor. A market is healthy while at least one of its replicas is.
groups:
  - name: comove
    rules:
      - alert: ComoveDown
        expr: up{job="comove"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "comove at {{ $labels.instance }} cannot be scraped, so it may not be sending alerts."

      - alert: ComoveMissing
        expr: absent(up{job="comove"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target for the comove job.

      - alert: ComoveNotReady
        expr: max by (market) (comove_ready) == 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.market }} has had no live data for 30 minutes."

      - alert: ComoveBlocksOverdue
        expr: min by (market) (comove_block_overdue_seconds and comove_ready == 1) > 1800
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.market }} receives trades but closes no block, so its risk is stale."

      - alert: ComoveNoRisk
        expr: max by (market) (comove_warm_up_blocks_left) == 0 unless on (market) comove_risk
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.market }} has no risk estimate, because too few of its symbols trade."

      - alert: ComoveDetectorFailing
        expr: max by (market, detector) (increase(comove_detector_failures_total[2h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.detector }} detector failed on {{ $labels.market }}; see the log."

      - alert: ComoveRouteFailing
        expr: comove_route_up == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "comove at {{ $labels.instance }} cannot deliver alerts to {{ $labels.route }}."

      # Duplicates, and trades that cannot set a price, are dropped by design.
      - alert: ComoveDroppingTrades
        expr: |
          min by (market) (
            sum without (reason) (
              rate(comove_dropped_trades_total{
                reason!~"duplicate|replayed|market_closed|sale_condition|cancelled"
              }[10m])
            )
            / rate(comove_trades_total[10m])
          ) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.market }} drops over 5% of its trades."

      - alert: ComoveKafkaLag
        expr: min by (market) (sum without (partition) (comove_kafka_lag_records)) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.market }} is over 100,000 records behind in Kafka."
