state: sqlite:///state.db
monitors:
- name: m
  topic: t
  baseline: baseline.json
  windows:
  - {size: 1h, step: 30m, compare_to: 1h}
  where:
    model: [v8, v7]
  fields: {age: data.age}
  min_events: 50
