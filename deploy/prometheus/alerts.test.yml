# promtool test rules alerts.test.yml. Series have one sample a minute.
rule_files: [alerts.yml]

tests:
  - name: one replica goes, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="cutonce", instance="a"}', values: 1 0x20}
      - {series: 'up{job="cutonce", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: CutonceReplicaDown}
      - eval_time: 7m
        alertname: CutonceReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: cutonce, instance: a}
            exp_annotations: {summary: a does not answer.}
      - {eval_time: 11m, alertname: CutonceDown}
      - {eval_time: 18m, alertname: CutonceReplicaDown}
      - eval_time: 13m
        alertname: CutonceDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica answers. Agents have no tools, and nothing recovers interrupted runs.

  - name: the ledger blinks, then stays down until audit rows are lost
    interval: 1m
    input_series:
      - {series: 'cutonce_ledger_up{instance="a"}', values: 1 0 1 0x10}
      - {series: 'cutonce_audit_rows_dropped{instance="a"}', values: 0x7 40x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: CutonceLedgerDown}
      - eval_time: 5m
        alertname: CutonceLedgerDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a cannot reach the ledger.}
      - {eval_time: 5m, alertname: CutonceAuditRowsDropped}
      - eval_time: 8m
        alertname: CutonceAuditRowsDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has lost audit rows.}
      - {eval_time: 30m, alertname: CutonceAuditRowsDropped}

  - name: what two replicas see in one ledger counts once
    interval: 1m
    input_series:
      - {series: 'cutonce_runs_needing_attention{job="cutonce", instance="a"}', values: 0 1 0}
      - {series: 'cutonce_runs_needing_attention{job="cutonce", instance="b"}', values: 0 1 0}
      - {series: 'cutonce_oldest_approval_age_seconds{job="cutonce", instance="a"}', values: 0+60x12}
      - {series: 'cutonce_oldest_approval_age_seconds{job="cutonce", instance="b"}', values: 0+60x12}
    alert_rule_test:
      - eval_time: 1m
        alertname: CutonceRunNeedsAttention
        exp_alerts:
          - exp_labels: {severity: critical, job: cutonce}
            exp_annotations: {summary: "Runs that may be half done: 1. See `cutonce pending`."}
      - {eval_time: 2m, alertname: CutonceRunNeedsAttention}
      - {eval_time: 9m, alertname: CutonceApprovalsWaiting}
      - eval_time: 11m
        alertname: CutonceApprovalsWaiting
        exp_alerts:
          - exp_labels: {severity: warning, job: cutonce}
            exp_annotations: {summary: "A plan has waited 11m 0s for a person. See `cutonce pending`."}

  - name: a single call to a tripwire fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'cutonce_tripwire_calls_total{job="cutonce", tool="wipe"}', values: 0x2 1x20 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: CutonceTripwireCalled}
      - eval_time: 3m
        alertname: CutonceTripwireCalled
        exp_alerts:
          - exp_labels: {severity: critical, job: cutonce, tool: wipe}
            exp_annotations: {summary: An agent called a tripwire. See `cutonce log --tool wipe`.}
      - {eval_time: 26m, alertname: CutonceTripwireCalled}

  - name: OPA misses one question, and later all of them
    interval: 1m
    input_series:
      - {series: 'cutonce_opa_errors_total{job="cutonce"}', values: 0 1x8 2+5x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: CutonceOpaFailing}
      - eval_time: 15m
        alertname: CutonceOpaFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: cutonce}
            exp_annotations: {summary: "OPA gives no answer, so calls are denied."}

  - name: a backend that times out fires, and one whose tools report errors does not
    interval: 1m
    input_series:
      - {series: 'cutonce_backend_calls_total{job="cutonce", backend="slow", outcome="ok"}', values: 0+3x20}
      - {series: 'cutonce_backend_calls_total{job="cutonce", backend="slow", outcome="unknown"}', values: 0+1x20}
      - {series: 'cutonce_backend_calls_total{job="cutonce", backend="picky", outcome="error"}', values: 0+9x20}
      - {series: 'cutonce_backend_calls_total{job="cutonce", backend="picky", outcome="unknown"}', values: 0x20}
      - {series: 'cutonce_backend_calls_total{job="cutonce", backend="idle", outcome="unknown"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: CutonceBackendFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: cutonce, backend: slow}
            exp_annotations: {summary: 25% of calls to slow get no answer.}

  - name: one replica loses a backend and refuses a policy
    interval: 1m
    input_series:
      - {series: 'cutonce_backend_up{job="cutonce", instance="a", backend="ads"}', values: 1 0x10}
      - {series: 'cutonce_backend_up{job="cutonce", instance="b", backend="ads"}', values: 1x10}
      - {series: 'cutonce_policy_reload_success{instance="a"}', values: 1 0x4 1}
    alert_rule_test:
      - {eval_time: 4m, alertname: CutonceBackendDown}
      - eval_time: 7m
        alertname: CutonceBackendDown
        exp_alerts:
          - exp_labels: {severity: warning, job: cutonce, backend: ads}
            exp_annotations: {summary: The backend ads is not connected.}
      - eval_time: 4m
        alertname: CutoncePolicyReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a keeps its old policy, and would not start with the new one."}
      - {eval_time: 6m, alertname: CutoncePolicyReloadFailed}

  - name: a queue that is never empty, but moves, does not fire
    interval: 1m
    input_series:
      - {series: 'cutonce_approvals_pending{job="cutonce"}', values: 40x30}
      - {series: 'cutonce_oldest_approval_age_seconds{job="cutonce"}', values: 90x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: CutonceApprovalsWaiting}

  - name: a backend that answers 401 to every call fires, and one that does so now and then does not
    interval: 1m
    input_series:
      - {series: 'cutonce_backend_calls_total{job="cutonce", backend="locked", outcome="error"}', values: 0+2x20}
      - {series: 'cutonce_backend_unauthorized_total{job="cutonce", backend="locked"}', values: 0+2x20}
      - {series: 'cutonce_backend_calls_total{job="cutonce", backend="fine", outcome="ok"}', values: 0+20x20}
      - {series: 'cutonce_backend_unauthorized_total{job="cutonce", backend="fine"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: CutonceBackendUnauthorized
        exp_alerts:
          - exp_labels: {severity: warning, job: cutonce, backend: locked}
            exp_annotations: {summary: locked refuses the proxy's credential.}

  - name: one lost notification fires
    interval: 1m
    input_series:
      - {series: 'cutonce_events_lost_total{job="cutonce", channel="slack"}', values: 0x2 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: CutonceNotificationsLost}
      - eval_time: 3m
        alertname: CutonceNotificationsLost
        exp_alerts:
          - exp_labels: {severity: warning, job: cutonce, channel: slack}
            exp_annotations: {summary: A notification did not reach the channel slack.}
      - {eval_time: 20m, alertname: CutonceNotificationsLost}
