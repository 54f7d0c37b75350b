route:
  receiver: model-owners
  # Everything about one model comes in one notification, which is sent again when another feature joins it.
  group_by: [namespace, monitor]
  # A monitor raises the alerts of one minute together, so a longer wait would gather no more of them.
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h
  # A monitor's `labels` are on its alerts, so each team can have a receiver of its own:
  # routes:
  #   - {matchers: ['team="retail"'], receiver: retail}

inhibit_rules:
  # A warning that turns critical is not announced as resolved.
  - source_matchers: ['alertname=~"StreamPsi.+"', 'kind!=""', 'severity="critical"']
    target_matchers: ['alertname=~"StreamPsi.+"', 'severity="warning"']
    equal: [namespace, monitor, kind, feature, other, segment]
  # Nor is a feature's bad data that turns out to be drift.
  - source_matchers: ['alertname=~"StreamPsi(Severe|Moderate)Drift"']
    target_matchers: ['alertname="StreamPsiDataQuality"']
    equal: [namespace, monitor, feature, segment]
  # Nor is a monitor that was in trouble and then died.
  - source_matchers: ['alertname="StreamPsiDown"']
    target_matchers: ['alertname=~"StreamPsi(Lagging|Rejecting)"']
    equal: [namespace, monitor]

receivers:
  # Alerts show on Alertmanager's own page. To be told of them, add where they should go.
  - name: model-owners
    # webhook_configs:
    #   - url: https://hooks.example.com/drift
    # slack_configs:
    #   - api_url_file: /etc/alertmanager/slack-url
    #     send_resolved: true
    #     text: |-
    #       {{ range .Alerts }}*{{ .Annotations.summary }}* ({{ .Status }})
    #       {{ .Annotations.description }}
    #       {{ .Annotations.page_url }} {{ .Annotations.runbook_url }}
    #       {{ end }}
