# For the Kubernetes manifests. Counters are per process, so each pod is a target.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: cutonce
    dns_sd_configs:
      - names: [cutonce-pods.cutonce.svc.cluster.local]
        type: A
        port: 8787
