# The proxy in front of the demo backend, with its ledger, OPA and monitoring. See docs/operating.md.
name: cutonce

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cutonce: &cutonce
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]

services:
  cutonce:
    <<: *cutonce
    environment:
      ADS_URL: http://ads:8788/mcp
      OPA_URL: http://opa:8181
      CUTONCE_LEDGER: postgresql://cutonce@postgres/cutonce
      # Apart from the URL, where some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
      CUTONCE_KEY: ${CUTONCE_KEY:-} # Needed once a backend has `oauth`.
      AGENT_KEY: ${AGENT_KEY:?make one with openssl rand -hex 24}
      APPROVER_KEY: ${APPROVER_KEY:?make one with openssl rand -hex 24}
    # The folder, as a mounted file would not follow an editor that replaces it.
    volumes: ["./policy:/etc/cutonce:ro"]
    ports: ["127.0.0.1:8787:8787"]
    networks: [default, guarded]
    stop_grace_period: 40s # Longer than `server.shutdownWait`.
    depends_on:
      postgres: {condition: service_healthy}
      opa: {condition: service_started}
      ads: {condition: service_started}

  ads:
    <<: *cutonce
    entrypoint: [python, -m, cutonce.demo.backend]
    command: ["0.0.0.0:8788"]
    healthcheck: {disable: true} # The image's check is for the proxy.
    networks: [guarded]

  opa:
    <<: *confined
    image: openpolicyagent/opa:1.17.0
    command: [run, --server, --addr, "0.0.0.0:8181", --skip-version-check, --log-level, error, --watch, /policy]
    read_only: true
    volumes: ["../../policies/examples/opa:/policy:ro"]
    networks: [guarded]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: cutonce
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}
    healthcheck:
      # Over TCP, as the server that sets up a new database answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cutonce]
      interval: 2s
      retries: 30
    volumes: ["ledger:/var/lib/postgresql/data"]
    networks: [guarded]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?make one with openssl rand -hex 24}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cutonce.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

networks:
  # Whatever can reach the backend, OPA or the ledger can go around the proxy. Put agents on `default`.
  guarded: {internal: true}

volumes:
  ledger:
  prometheus:
  grafana:
