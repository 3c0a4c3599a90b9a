# Prometheus alert rules for `tracekit ship --follow --metrics-port PORT`. Tune the thresholds.
groups:
  - name: tracekit
    rules:
      - alert: VoiceCallsAreFailing
        expr: >-
          sum(increase(tracekit_calls_total{worst="error"}[15m]))
          / sum(increase(tracekit_calls_total[15m])) > 0.05
          and sum(increase(tracekit_calls_total[15m])) >= 20
        for: 10m
        annotations:
          summary: More than one call in twenty has an error. Run `tracekit triage --since 1h`.
      - alert: VoiceCallsEndBadly
        expr: >-
          sum(increase(tracekit_outcomes_total{outcome!="completed"}[15m]))
          / sum(increase(tracekit_outcomes_total[15m])) > 0.1
          and sum(increase(tracekit_outcomes_total[15m])) >= 20
        for: 10m
        annotations:
          summary: More than one call in ten ends badly. Run `tracekit triage --since 1h`.
      - alert: NewKindOfVoiceError
        expr: >-
          sum by (rule) (increase(tracekit_findings_total{severity="error"}[1h])) >= 5
          unless sum by (rule) (increase(tracekit_findings_total[1d] offset 1h)) > 0
        annotations:
          summary: Run `tracekit triage --since 1h --rule {{ $labels.rule }}`.
      - alert: VoiceAgentIsSlowToAnswer
        expr: >-
          histogram_quantile(0.95, sum by (le, model) (rate(tracekit_first_audio_seconds_bucket[15m]))) > 3
        for: 15m
        annotations:
          summary: One answer in twenty from {{ $labels.model }} takes over 3 s to start.
      - alert: TracesAreNotShipped
        expr: tracekit_backlog_traces > 0 and increase(tracekit_upload_failures_total[5m]) > 0
        for: 10m
        annotations:
          summary: Uploads fail on {{ $labels.instance }}. The shipper's log has the store's answer.
      - alert: TracesAreBeingLost
        expr: >-
          increase(tracekit_traces_total{outcome=~"over_budget|refused"}[15m]) > 0
          or increase(tracekit_recorder_gaps_total[15m]) > 10
        annotations:
          summary: Traces from {{ $labels.instance }} are deleted, refused or have gaps.
