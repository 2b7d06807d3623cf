route:
  receiver: notable
  # One message groups all of a market's warnings, which often concern the same event.
  group_by: [market]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: ['severity="critical"']
      receiver: urgent
      # No critical alert waits for the group_interval of another.
      group_by: [alertname, market]
      group_wait: 1s
      group_interval: 1m
      repeat_interval: 12h

inhibit_rules:
  # These alerts are symptoms of a stale feed.
  - source_matchers: ['alertname="FeedStale"']
    target_matchers: ['alertname=~"ComoveNotReady|ComoveBlocksOverdue|ComoveNoRisk"']
    equal: [market]

# Until these receivers are configured, alerts appear only in Alertmanager's UI.
receivers:
  - name: urgent
    # slack_configs:
    #   - api_url_file: /etc/alertmanager/slack.secret
    #     send_resolved: true
    #     title: "{{ .CommonLabels.market }} {{ .CommonLabels.alertname }} {{ .Status }}"
    #     text: "{{ range .Alerts }}{{ .Annotations.summary | html }}\n{{ end }}"
  - name: notable
    # webhook_configs:
    #   - url: https://example.com/alerts
