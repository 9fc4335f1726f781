groups:
  - name: kamus
    rules:
      - alert: KamusSecretsFailing
        expr: sum by (namespace, reason) (kamus_objects{reason!~"Synced|Suspended"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} KamusSecret(s) are {{ $labels.reason }}. `kamus doctor` names them."
      - alert: KamusNoLeader
        expr: absent(kamus_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller is working, so Secrets are not kept in step. Run `kamus doctor`.
      - alert: KamusCheckFailing
        expr: min by (namespace, service, check) (kamus_check_passing{check!="memory"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The check \"{{ $labels.check }}\" fails. The server's log and /readyz say why."
      - alert: KamusKmsFailing
        expr: sum by (namespace, provider) (increase(kamus_kms_calls_total{outcome=~"unavailable|refused"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Calls to the {{ $labels.provider }} key service keep failing."
      - alert: KamusCannotReport
        expr: sum by (namespace) (increase(kamus_report_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot write status or Events, so failures show only in its log.
      - alert: KamusRestartsFailing
        expr: sum by (namespace, reason) (increase(kamus_restart_faults_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Workloads are not restarted ({{ $labels.reason }}). Their Events say why."
      - alert: KamusRestartsHeld
        expr: sum by (namespace, state) (kamus_staged_workloads{state=~"failed|held"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A staged restart has stopped, with {{ $value }} workload(s) {{ $labels.state }}. `kamus doctor` names them, and says how to go on."
      - alert: KamusKeyLost
        expr: kamus_undecryptable_objects > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} Secret(s) could not be made again, because their key is lost. Run kamus doctor while they still exist."
      - alert: KamusSecretsExpiring
        expr: sum by (namespace, stage) (kamus_expiring_objects) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} KamusSecret(s) have a value that is {{ $labels.stage }}. `kamus doctor` names them."
      - alert: KamusMemoryNearLimit
        expr: kamus_memory_used_bytes + kamus_memory_budget_bytes > (kamus_memory_limit_bytes > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} keeps so much memory that a burst of work could get it killed. Raise resources.requests.memory."
