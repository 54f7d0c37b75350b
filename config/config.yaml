# A monitor for one model. Copy this file, set the broker and topic, then:
#
#   stream-psi baseline build training.csv -o baseline.json
#   stream-psi check config.yaml
#   stream-psi run config.yaml
#
# Paths start at this file. docs/config.md lists every key.

kafka:
  bootstrap_servers: localhost:9092
  # group_id: stream-psi                  # replicas share the partitions; give them one `state`
  # sasl:
  #   mechanism: SCRAM-SHA-512
  #   username: monitor
  #   password: {file: /run/secrets/kafka}   # or STREAM_PSI_KAFKA__SASL__PASSWORD

state: sqlite:///stream-psi.db            # or postgresql://user@host/database
listen: 127.0.0.1:8799                    # the live page and /metrics

monitors:
  - name: credit
    topic: scored-events
    baseline: baseline.json
    # fields: {income: features.income}   # by default, a top-level key with the feature's name
    # where: {model_version: v7}          # count only these events
    # time: {field: scored_at}            # by default, the Kafka record's timestamp
    # timezone: America/New_York          # of the daily and weekly cycle; by default UTC
    # labels: {team: retail}              # on its alerts, for routing
    # features: {region: {tier: low}, age: {mute: {until: 2027-03-31, reason: MRM-142}}}
    bands: {moderate: 0.1, severe: 0.25}
    windows:
      - {size: 5m}
      - {size: 24h, step: 15m}
      # - {size: 7d, events: 2000}        # low traffic: the newest panes that hold 2,000 events
      # - {size: 1h, compare_to: [1d, 7d]}   # seasons: also against the same hour, earlier
