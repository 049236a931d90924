# Alerts on the metrics that slurm-health-check.sh leaves for node_exporter's textfile collector.
groups:
  - name: p2pbench
    rules:
      - alert: GpuLinkFault
        expr: p2pbench_run_verdict{verdict=~"fail|corrupt"} == 1
        annotations:
          summary: p2pbench found a fault on {{ $labels.host }}
      - alert: GpuLinkCheckIncomplete
        expr: p2pbench_run_verdict{verdict="incomplete"} == 1
        for: 6h
        annotations:
          summary: p2pbench cannot measure {{ $labels.host }}; see /var/log/p2pbench
      - alert: GpuLinksUnchecked
        expr: time() - p2pbench_run_completion_timestamp_seconds > 7 * 86400
        annotations:
          summary: p2pbench has not run on {{ $labels.host }} for a week
