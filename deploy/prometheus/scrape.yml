# Add this to your own prometheus.yml. The rules and the dashboard require this job name.
scrape_configs:
  - job_name: comove
    scrape_interval: 15s
    # If the monitor has a COMOVE_TOKEN:
    # authorization:
    #   credentials_file: /etc/prometheus/comove-token
    static_configs:
      # List each replica's own address; do not scrape through a load balancer.
      - targets: ["127.0.0.1:9808"]
