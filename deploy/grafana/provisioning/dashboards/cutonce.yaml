apiVersion: 1
providers:
  - name: cutonce
    type: file
    options: {path: /etc/grafana/dashboards}
