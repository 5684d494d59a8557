# Set the [metrics] addresses of the services, and list every machine here.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - {job_name: berth-api, static_configs: [{targets: ["127.0.0.1:9701"]}]}
  - {job_name: berth-scheduler, static_configs: [{targets: ["127.0.0.1:9702"]}]}
  - {job_name: berth-broker, static_configs: [{targets: ["127.0.0.1:9703"]}]}
  - {job_name: berth-worker, static_configs: [{targets: ["127.0.0.1:9704"]}]}
  - {job_name: berth-gateway, static_configs: [{targets: ["127.0.0.1:9705"]}]}
