# For the compose file. To be told of alerts, add an `alerting` section that names your Alertmanager.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: cutonce
    static_configs:
      - targets: ["cutonce:8787"] # The name must be in the policy's `server.allowedHosts`.
