global:
  scrape_interval: 5s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: stream-psi
    static_configs:
      - targets: ["monitor:8799"]
        labels:
          # Where a browser on the host reaches the monitor, for the links in alerts.
          page_url: http://127.0.0.1:8799
