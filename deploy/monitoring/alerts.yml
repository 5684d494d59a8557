# "Alerts" in docs/operations.md says what to do about each.
groups:
  - name: berth
    rules:
      - alert: BerthServiceDown
        expr: up{job=~"berth-.+"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.job }} on {{ $labels.instance }} does not answer"}
      - alert: BerthServiceNotReady
        expr: berth_ready == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.job }} on {{ $labels.instance }} is starting, or has no bus"}
      - alert: BerthServiceRestarting
        expr: changes(process_start_time_seconds{job=~"berth-.+"}[15m]) > 3
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.job }} on {{ $labels.instance }} keeps starting again"}
      - alert: BerthHostLost
        expr: max(berth_hosts{state="lost"}) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "A host is lost"}
      - alert: BerthLeaseLapsed
        expr: berth_host_lease_held == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The sandboxes on {{ $labels.instance }} have no network"}
      - alert: BerthCheckpointOld
        expr: berth_checkpoint_age_seconds > 3 * berth_checkpoint_interval_seconds
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Losing {{ $labels.instance }} would lose more than three checkpoints of work"}
      - alert: BerthStorageLow
        expr: berth_host_storage_bytes{part="free"} / ignoring(part) berth_host_storage_bytes{part="total"} < 0.1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The pool of {{ $labels.instance }} is over 90% full"}
      - alert: BerthMemoryLow
        expr: sum(berth_host_memory_bytes{part="free"}) / sum(berth_host_memory_bytes{part="total"}) < 0.1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Over 90% of all memory is promised"}
      - alert: BerthApiFailing
        expr: sum(rate(berth_http_requests_total{status="5xx"}[5m])) / sum(rate(berth_http_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 5% of requests fail"}
      - alert: BerthOperationsFailing
        expr: sum by (instance) (increase(berth_operation_seconds_count{outcome="failed"}[15m])) > 3
        labels: {severity: ticket}
        annotations: {summary: "Operations fail on {{ $labels.instance }}"}
      - alert: BerthCertificateExpiring
        expr: berth_api_certificate_expiry_seconds - time() < 14 * 86400
        labels: {severity: ticket}
        annotations: {summary: "The certificate of {{ $labels.instance }} ends within two weeks"}
