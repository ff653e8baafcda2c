# docs/operating.md says what to do about each. Gauges that come from the ledger are the same on every replica: take
# their `max`, never their `sum`.
groups:
  - name: cutonce
    rules:
      - alert: CutonceDown
        expr: absent(up{job="cutonce"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers. Agents have no tools, and nothing recovers interrupted runs.

      - alert: CutonceReplicaDown
        expr: up{job="cutonce"} == 0 and on (job) up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: CutonceLedgerDown
        expr: cutonce_ledger_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the ledger."

      - alert: CutonceRunNeedsAttention
        expr: max by (job) (cutonce_runs_needing_attention) > 0
        labels: {severity: critical}
        annotations:
          summary: "Runs that may be half done: {{ $value }}. See `cutonce pending`."

      - alert: CutonceTripwireCalled
        expr: sum by (job, tool) (increase(cutonce_tripwire_calls_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "An agent called a tripwire. See `cutonce log --tool {{ $labels.tool }}`."

      - alert: CutonceOpaFailing
        expr: sum by (job) (rate(cutonce_opa_errors_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: OPA gives no answer, so calls are denied.

      - alert: CutonceBackendDown
        expr: min by (job, backend) (cutonce_backend_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The backend {{ $labels.backend }} is not connected."

      # A tool's own errors are left out, as agents cause most of them.
      - alert: CutonceBackendFailing
        expr: |
          sum by (job, backend) (rate(cutonce_backend_calls_total{outcome=~"not_sent|unknown"}[5m]))
            / sum by (job, backend) (rate(cutonce_backend_calls_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.backend }} get no answer."

      - alert: CutonceBackendUnauthorized
        expr: |
          sum by (job, backend) (rate(cutonce_backend_unauthorized_total[10m]))
            / sum by (job, backend) (rate(cutonce_backend_calls_total[10m])) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} refuses the proxy's credential."

      - alert: CutoncePolicyReloadFailed
        expr: cutonce_policy_reload_success == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps its old policy, and would not start with the new one."

      - alert: CutonceApprovalsWaiting
        expr: max by (job) (cutonce_oldest_approval_age_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: "A plan has waited {{ $value | humanizeDuration }} for a person. See `cutonce pending`."

      - alert: CutonceNotificationsLost
        expr: sum by (job, channel) (increase(cutonce_events_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A notification did not reach the channel {{ $labels.channel }}."

      - alert: CutonceAuditRowsDropped
        expr: increase(cutonce_audit_rows_dropped[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost audit rows."
