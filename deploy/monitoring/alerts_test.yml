# For `promtool test rules`. In each case all is well for 20 minutes, and then it is not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="berth-api", instance="a"}', values: 1x20 0x40}
    alert_rule_test:
      - {alertname: BerthServiceDown, eval_time: 20m, exp_alerts: []}
      - alertname: BerthServiceDown
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: berth-api, instance: a, severity: page}
            exp_annotations: {summary: "berth-api on a does not answer"}
  - interval: 1m
    input_series:
      - {series: 'berth_ready{job="berth-api", instance="a"}', values: 1x20 0x40}
    alert_rule_test:
      - {alertname: BerthServiceNotReady, eval_time: 20m, exp_alerts: []}
      - alertname: BerthServiceNotReady
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: berth-api, instance: a, severity: page}
            exp_annotations: {summary: "berth-api on a is starting, or has no bus"}
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="berth-worker", instance="a"}', values: 1x20 2+60x40}
    alert_rule_test:
      - {alertname: BerthServiceRestarting, eval_time: 20m, exp_alerts: []}
      - alertname: BerthServiceRestarting
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: berth-worker, instance: a, severity: ticket}
            exp_annotations: {summary: "berth-worker on a keeps starting again"}
  - interval: 1m
    input_series:
      - {series: 'berth_hosts{job="berth-api", instance="a", state="lost"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: BerthHostLost, eval_time: 20m, exp_alerts: []}
      - alertname: BerthHostLost
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "A host is lost"}
  - interval: 1m
    input_series:
      - {series: 'berth_host_lease_held{job="berth-gateway", instance="a"}', values: 1x20 0x40}
    alert_rule_test:
      - {alertname: BerthLeaseLapsed, eval_time: 20m, exp_alerts: []}
      - alertname: BerthLeaseLapsed
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: berth-gateway, instance: a, severity: page}
            exp_annotations: {summary: "The sandboxes on a have no network"}
  - interval: 1m
    input_series:
      - {series: 'berth_checkpoint_age_seconds{job="berth-worker", instance="a"}', values: 200x20 260+60x40}
      - {series: 'berth_checkpoint_interval_seconds{job="berth-worker", instance="a"}', values: 300x61}
    alert_rule_test:
      - {alertname: BerthCheckpointOld, eval_time: 20m, exp_alerts: []}
      - alertname: BerthCheckpointOld
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: berth-worker, instance: a, severity: page}
            exp_annotations: {summary: "Losing a would lose more than three checkpoints of work"}
  - interval: 1m
    input_series:
      - {series: 'berth_host_storage_bytes{job="berth-worker", instance="a", part="free"}', values: 50x20 5x40}
      - {series: 'berth_host_storage_bytes{job="berth-worker", instance="a", part="total"}', values: 100x61}
    alert_rule_test:
      - {alertname: BerthStorageLow, eval_time: 20m, exp_alerts: []}
      - alertname: BerthStorageLow
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: berth-worker, instance: a, severity: page}
            exp_annotations: {summary: "The pool of a is over 90% full"}
  - interval: 1m
    input_series:
      - {series: 'berth_host_memory_bytes{job="berth-worker", instance="a", part="free"}', values: 50x20 5x40}
      - {series: 'berth_host_memory_bytes{job="berth-worker", instance="a", part="total"}', values: 100x61}
    alert_rule_test:
      - {alertname: BerthMemoryLow, eval_time: 20m, exp_alerts: []}
      - alertname: BerthMemoryLow
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Over 90% of all memory is promised"}
  - interval: 1m
    input_series:
      - {series: 'berth_http_requests_total{job="berth-api", instance="a", status="5xx"}', values: 0x20 10+10x40}
      - {series: 'berth_http_requests_total{job="berth-api", instance="a", status="2xx"}', values: 0+60x61}
    alert_rule_test:
      - {alertname: BerthApiFailing, eval_time: 20m, exp_alerts: []}
      - alertname: BerthApiFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 5% of requests fail"}
  - interval: 1m
    input_series:
      - {series: 'berth_operation_seconds_count{job="berth-worker", instance="a", action="wake", outcome="failed"}', values: 1x20 2+1x40}
    alert_rule_test:
      - {alertname: BerthOperationsFailing, eval_time: 20m, exp_alerts: []}
      - alertname: BerthOperationsFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {instance: a, severity: ticket}
            exp_annotations: {summary: "Operations fail on a"}
  - interval: 1m
    input_series:
      - {series: 'berth_api_certificate_expiry_seconds{job="berth-api", instance="a"}', values: 1211400x61}
    alert_rule_test:
      - {alertname: BerthCertificateExpiring, eval_time: 20m, exp_alerts: []}
      - alertname: BerthCertificateExpiring
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: berth-api, instance: a, severity: ticket}
            exp_annotations: {summary: "The certificate of a ends within two weeks"}
