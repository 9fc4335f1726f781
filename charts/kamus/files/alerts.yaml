groups:
  - name: kamus
    rules:
      # For the teams: `namespace` and `name` are the object's own.
      - alert: KamusSecretsFailing
        expr: |
          max by (namespace, name, kind, reason) (label_replace(label_replace(kamus_object_problems{problem="failing"},
            "namespace", "$1", "object_namespace", "(.*)"), "name", "$1", "object_name", "(.*)"))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ if $labels.name }}{{ $labels.kind }} {{ $labels.name }} ({{ $labels.reason }}){{ else }}Each of {{ $value }} more objects{{ end }} is failing. Run `kamus doctor{{ with $labels.namespace }} -n {{ . }}{{ end }}`."
      - alert: KamusSecretUndecryptable
        expr: |
          max by (namespace, name, kind, reason) (label_replace(label_replace(kamus_object_problems{problem="undecryptable"},
            "namespace", "$1", "object_namespace", "(.*)"), "name", "$1", "object_name", "(.*)"))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ if $labels.name }}{{ $labels.kind }} {{ $labels.name }} ({{ $labels.reason }}){{ else }}Each of {{ $value }} more objects{{ end }} has lost its key, so its Secret is the last copy. Run `kamus doctor{{ with $labels.namespace }} -n {{ . }}{{ end }}`."
      - alert: KamusSecretsExpiring
        expr: |
          max by (namespace, name, kind, reason) (label_replace(label_replace(kamus_object_problems{problem="expiring"},
            "namespace", "$1", "object_namespace", "(.*)"), "name", "$1", "object_name", "(.*)"))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ if $labels.name }}{{ $labels.kind }} {{ $labels.name }} ({{ $labels.reason }}){{ else }}Each of {{ $value }} more objects{{ end }} has a value near or past its expiry. Run `kamus doctor{{ with $labels.namespace }} -n {{ . }}{{ end }}`."
      - alert: KamusRestartsFailing
        expr: |
          max by (namespace, name, kind, reason) (label_replace(label_replace(kamus_object_problems{problem="not-restarting"},
            "namespace", "$1", "object_namespace", "(.*)"), "name", "$1", "object_name", "(.*)"))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ if $labels.name }}{{ $labels.kind }} {{ $labels.name }} ({{ $labels.reason }}){{ else }}Each of {{ $value }} more objects{{ end }} may miss its restarts. Run `kamus doctor{{ with $labels.namespace }} -n {{ . }}{{ end }}`."
      - alert: KamusRestartsHeld
        expr: |
          max by (namespace, name, kind, reason) (label_replace(label_replace(kamus_object_problems{problem="held"},
            "namespace", "$1", "object_namespace", "(.*)"), "name", "$1", "object_name", "(.*)"))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ if $labels.name }}{{ $labels.kind }} {{ $labels.name }} ({{ $labels.reason }}){{ else }}Each of {{ $value }} more objects{{ end }} is stopped in a staged restart. Run `kamus doctor{{ with $labels.namespace }} -n {{ . }}{{ end }}`."
      # For whoever runs the servers.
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
      - alert: KamusKeyLost
        expr: kamus_undecryptable_objects > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} Secret(s) could not be made again, because their key is lost. Run kamus doctor while they still exist."
      - alert: KamusMemoryNearLimit
        expr: kamus_memory_used_bytes + kamus_memory_budget_bytes > (kamus_memory_limit_bytes > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} keeps so much memory that a burst of work could get it killed. Raise resources.requests.memory."
